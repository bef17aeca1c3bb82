"""Reads a history of jobs."""

from __future__ import annotations

import csv
from pathlib import Path

from scheduler.insight.replay.jobs import SECOND, Job
from scheduler.objects.quantity import amount

_COLUMNS = ("name", "submit", "duration", "limit", "pods", "team", "priority")


def read_history(path: Path) -> list[Job]:
    with path.open(newline="") as file:
        return [
            Job(
                row["name"],
                round(float(row["submit"]) * SECOND),
                round(float(row["duration"]) * SECOND),
                round(float(row["limit"]) * SECOND) if row["limit"] else None,
                int(row["pods"]),
                {name: amount(name, cell) for name, cell in row.items() if name not in _COLUMNS and cell},
                row.get("team", ""),
                int(row["priority"]) if row.get("priority") else None,
                f"{path}:{line}",
            )
            for line, row in enumerate(csv.DictReader(file), 2)
        ]
