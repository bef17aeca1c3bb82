"""Prefers nodes that already hold a Pod's images, the more so the larger and the more widespread those are."""

from __future__ import annotations

from collections import Counter

import numpy as np

from scheduler.cache.arrays import Ints
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plugin
from scheduler.framework.state import CycleState
from scheduler.objects.pod import Pod
from scheduler.rules.scoring import MAX_SCORE

_WORTHLESS_BELOW = 23 * 2**20
_FULL_MARKS_PER_CONTAINER = 1000 * 2**20


class ImageLocality(Plugin):
    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int:
        if not self.cluster.images:
            return 0
        scores = self.cluster.memo((ImageLocality, pod.images), lambda: self._scores(pod.images))
        return 0 if scores is None else scores[nodes.index]

    def _scores(self, images: tuple[str, ...]) -> Ints | None:
        named = Counter(map(_with_tag, images)).items()
        held = [(sizes, times) for image, times in named if (sizes := self.cluster.images.get(image))]
        if not held:
            return None
        most = _FULL_MARKS_PER_CONTAINER * len(images)
        total = np.zeros(self.cluster.size, dtype=np.int64)
        for sizes, times in held:
            # Scaled by its spread, so that the first node to pull an image does not draw every replica.
            worth = int(next(iter(sizes.values())) * (len(sizes) / len(self.cluster.all_rows)))
            total[np.fromiter(sizes, np.int64, len(sizes))] += min(worth * times, most)
        return MAX_SCORE * (np.clip(total, _WORTHLESS_BELOW, most) - _WORTHLESS_BELOW) // (most - _WORTHLESS_BELOW)


def _with_tag(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
