"""Which devices are GPUs, how much is left of one, and the order in which a profile that packs tries them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from scheduler.cache.cluster import Cluster
from scheduler.devices.inventory import Inventory, Item
from scheduler.objects.quantity import nanos


class PackingProfiles(set[str]):
    """The names of the profiles that give a share from the fullest GPU that has room for it."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__()


@lru_cache(maxsize=256)
def drives_gpus(driver: str) -> bool:
    """The API has no word for what a device is, so this goes by names such as gpu.nvidia.com."""
    return "gpu" in driver.replace("-", ".").split(".")


def part_left(inventory: Inventory, item: Item) -> float:
    """From 0 to 1. Of a shared device with several capacities, the scarcest counts."""
    if (holders := inventory.holders.get(item.id)) is None:
        return 1.0
    if not (inventory.shares(item) and all(result.share_id for _, result in holders)):
        return 0.0
    room = inventory.room(item)
    if min(room, default=0) < 0:
        return 0.0
    sizes = (nanos(capacity.value) for capacity in item.device.capacity.values())
    return min((left / size for left, size in zip(room, sizes, strict=True) if size), default=1.0)


def fullest_first(inventory: Inventory, items: Sequence[Item]) -> list[int]:
    """Positions in `items`. Devices that must be waited for stay last, and all but GPUs keep their order."""
    keys = [(item.rank[0], part_left(inventory, item) if drives_gpus(item.id[0]) else 1.0) for item in items]
    return sorted(range(len(items)), key=keys.__getitem__)
