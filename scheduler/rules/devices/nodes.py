"""Which nodes a selector selects."""

from __future__ import annotations

import numpy as np

from scheduler.cache.arrays import Mask
from scheduler.cache.cluster import Cluster
from scheduler.objects.selectors import NodeSelector


def selected_by(cluster: Cluster, selector: NodeSelector) -> Mask:
    return cluster.memo(
        (selected_by, selector),
        lambda: np.array([each is not None and selector.matches(each.name, each.labels) for each in cluster.nodes]),
    )
