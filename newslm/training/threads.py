"""Data parallelism over two Python threads on a CPU.

PyTorch's intra-op threads synchronize after every operation. That is fastest on an idle machine,
but all of them stall when another process occupies one core. Two workers that each process half
of a batch synchronize only a few times per step.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from threading import Barrier

import torch

MAX_WORKERS = 2  # each worker computes a full set of gradients, so more gain little
# If the intra-op threads use less than MIN_CPU_UTILIZATION of their cores over PROBE_SECONDS,
# the workers replace them for BACKOFF_SECONDS.
PROBE_SECONDS, MIN_CPU_UTILIZATION, BACKOFF_SECONDS = 0.3, 0.8, 4.0


class WorkerPool:
    """Runs tasks in parallel on at most `torch.get_num_threads()` cores.

    The worker count changes floating-point rounding. So only an `adaptive` pool, for a run that
    already depends on wall time, switches to intra-op threads while all cores are available.
    """

    def __init__(self, enabled: bool, adaptive: bool = False) -> None:
        self._core_count = torch.get_num_threads()
        self.enabled = enabled and self._core_count > 1
        self._adaptive = self.enabled and adaptive
        self.worker_count = MAX_WORKERS if self.enabled and not adaptive else 1
        self._wall_seconds = self._cpu_seconds = 0.0

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Return the results in order. Workers do not inherit the grad and autocast modes."""
        if self.worker_count == 1:
            return list(map(function, items))
        return list(self._executor.map(function, items))

    @contextmanager
    def measure_utilization(self) -> Iterator[None]:
        """Measure the CPU utilization of a step, after which `worker_count` may change."""
        wall_start, cpu_start = time.monotonic(), time.process_time()
        yield
        self._wall_seconds += time.monotonic() - wall_start
        self._cpu_seconds += time.process_time() - cpu_start
        interval = PROBE_SECONDS if self.worker_count == 1 else BACKOFF_SECONDS
        if self._adaptive and self._wall_seconds > interval:
            utilization = self._cpu_seconds / (self._core_count * self._wall_seconds)
            is_starved = self.worker_count == 1 and utilization < MIN_CPU_UTILIZATION
            self.worker_count = MAX_WORKERS if is_starved else 1
            self._wall_seconds = self._cpu_seconds = 0.0

    @cached_property
    def _executor(self) -> ThreadPoolExecutor:
        executor, barrier = ThreadPoolExecutor(MAX_WORKERS, "newslm"), Barrier(MAX_WORKERS)

        def initialize_worker(_: int) -> None:
            torch.get_num_threads()  # triggers lazy initialization, which would reset the count
            barrier.wait()
            torch.set_num_threads(self._core_count // MAX_WORKERS)

        list(executor.map(initialize_worker, range(MAX_WORKERS)))
        torch.set_num_threads(self._core_count)  # restores the default for threads started later
        return executor
