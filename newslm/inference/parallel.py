"""Running the independent tasks of one CPU computation on several cores."""

from collections.abc import Callable, Sequence
from threading import Event

import torch

from newslm.inference.workers import MAX_WORKERS_PER_CALL, map_on_workers


def get_worker_count() -> int:
    """Return 1 if there are more intra-op threads than workers: then those are used instead."""
    thread_count = torch.get_num_threads()
    return thread_count if thread_count <= MAX_WORKERS_PER_CALL else 1


def run_tasks[T](function: Callable[[T], object], items: Sequence[T]) -> None:
    """Call `function` on each of `items`, in any order and in inference mode."""
    remaining = iter(items)

    @torch.inference_mode()
    def consume_items(_: int, cancelled: Event) -> None:
        for item in remaining:
            if not cancelled.is_set():
                function(item)

    if (worker_count := get_worker_count()) == 1:
        consume_items(0, Event())
    else:
        workers = range(min(worker_count, len(items)))
        list(map_on_workers(consume_items, workers, torch.device("cpu")))
