"""Binding conditions: what a driver must report of a device before its Pod is bound."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

from scheduler.objects.devices import Allocation, DeviceCondition, DeviceResult, ResourceClaim


def must_wait(allocation: Allocation) -> bool:
    return any(result.binding_conditions for result in allocation.devices.results)


def unmet(claim: ResourceClaim) -> list[str]:
    return [name for result, true in _reports(claim) for name in result.binding_conditions if name not in true]


def deadline(claim: ResourceClaim, timeout: float) -> float | None:
    """In seconds since the epoch."""
    stamp = claim.status.allocation and claim.status.allocation.allocation_timestamp
    return datetime.fromisoformat(stamp).timestamp() + timeout if stamp else None


def failure(claim: ResourceClaim, now: float, timeout: float) -> str:
    """Why this allocation will never be ready, or nothing."""
    for result, true in _reports(claim):
        for name in result.binding_failure_conditions:
            if (found := true.get(name)) is not None:
                return f'claim {claim.metadata.name} binding failed: reason={found.reason}, message="{found.message}"'
    if unmet(claim) and (end := deadline(claim, timeout)) is not None and end <= now:
        return f"claim {claim.metadata.name} binding timeout"
    return ""


def _reports(claim: ResourceClaim) -> Iterator[tuple[DeviceResult, dict[str, DeviceCondition]]]:
    """Each device that has binding conditions, with the conditions that are true of it."""
    for result in claim.status.allocation.devices.results if claim.status.allocation else ():
        if result.binding_conditions:
            device = (result.driver, result.pool, result.device)
            reports = [
                each
                for each in claim.status.devices
                if (each.driver, each.pool, each.device) == device and each.share_id in ("", result.share_id)
            ]
            yield result, {c.type: c for each in reports for c in each.conditions if c.status == "True"}
