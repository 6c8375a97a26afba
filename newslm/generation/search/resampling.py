"""Resampling weighted particles within groups."""

from typing import NamedTuple

import numpy as np

from newslm.utils.arrays import Floats, Ints

_MAX_PRIORITY_GAP = 9.0  # in nats; a particle further below its group's best is pruned


class Survivors(NamedTuple):
    indices: Ints
    """Sorted by group, and then by rank."""
    ranks: Ints
    """Within the group, from 0."""
    thresholds: Floats
    """The highest priority that each survivor's group rejected, or minus infinity."""


def select_by_priority(priorities: Floats, groups: Ints, capacities: Ints) -> Survivors:
    """Keep the highest priorities of each group. `capacities` has the limit of each one's group.

    With exponential noise added to log-weights, this is priority sampling (Duffield, Lund and
    Thorup): raising each survivor's weight to its threshold keeps the total weight unbiased.
    """
    order = np.lexsort((-priorities, groups))
    priorities, groups, capacities = priorities[order], groups[order], capacities[order]
    starts, ends = groups.searchsorted(groups), groups.searchsorted(groups, "right")
    ranks, first_rejected = np.arange(len(order)) - starts, starts + capacities
    thresholds = np.where(
        first_rejected < ends, priorities.take(first_rejected, mode="clip"), -np.inf
    )
    is_kept = (ranks < capacities) & (priorities > priorities[starts] - _MAX_PRIORITY_GAP)
    return Survivors(order[is_kept], ranks[is_kept], thresholds[is_kept])
