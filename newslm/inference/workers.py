"""Worker threads that each run PyTorch with one intra-op thread.

PyTorch's intra-op threads synchronize after every operation, and decoding runs thousands of small
operations. If another process occupies one core, each of them waits for the scheduler. Workers
decode whole batches independently, so they use several cores without that synchronization.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from functools import partial
from itertools import batched
from queue import SimpleQueue
from threading import Event, Lock, Thread

import torch

MAX_WORKERS_PER_CALL = 4  # the GIL limits the gain from more


def map_on_workers[T, R](
    function: Callable[[T, Event], R], items: Iterable[T], device: torch.device
) -> Iterator[R]:
    """Yield `function(item, cancelled)` for each item, in order.

    `cancelled` is set when the caller is interrupted. No worker runs while the iterator is paused.
    """
    cancelled = Event()
    thread_count = _pool.get_thread_count()
    if device.type != "cpu" or thread_count == 1:
        yield from (function(item, cancelled) for item in items)
        return
    for group in batched(items, min(thread_count, MAX_WORKERS_PER_CALL)):
        futures: list[Future[R]] = []
        try:
            for item in group:
                futures.append(_pool.submit_task(partial(function, item, cancelled)))
            wait(futures)
        except BaseException:
            cancelled.set()
            wait(futures)
            raise
        yield from (future.result() for future in futures)


class _WorkerPool:
    """Starts a daemon thread whenever none is idle, so that no call waits for another call.

    `ThreadPoolExecutor` would reject tasks from a server thread once the main thread has exited.
    """

    def __init__(self) -> None:
        self.reset_state()

    def reset_state(self) -> None:
        self._lock = Lock()
        self._idle_queues: list[SimpleQueue[Callable[[], object]]] = []

    def get_thread_count(self) -> int:
        """Return the calling thread's intra-op thread count."""
        with self._lock:
            return torch.get_num_threads()

    def submit_task[R](self, task: Callable[[], R]) -> Future[R]:
        future = Future[R]()
        with self._lock:
            queue = self._idle_queues.pop() if self._idle_queues else _start_worker()

        def run_task() -> None:
            try:
                publish = partial(future.set_result, task())
            except BaseException as error:
                publish = partial(future.set_exception, error)
            self._idle_queues.append(queue)
            publish()

        queue.put(run_task)
        return future


def _start_worker() -> SimpleQueue[Callable[[], object]]:
    """Start a thread that runs the tasks of the returned queue."""
    queue, configured = SimpleQueue[Callable[[], object]](), Event()

    def run_worker() -> None:
        default_count = torch.get_num_threads()  # a thread's first call loads the process default
        # set_num_threads also changes that default, which a temporary thread then restores.
        torch.set_num_threads(1)
        restorer = Thread(target=torch.set_num_threads, args=[default_count])
        restorer.start()
        restorer.join()
        configured.set()
        while True:
            queue.get()()

    Thread(target=run_worker, name="newslm-generation", daemon=True).start()
    configured.wait()
    return queue


_pool = _WorkerPool()
if hasattr(os, "register_at_fork"):  # a forked child inherits no threads; Windows has no fork
    os.register_at_fork(after_in_child=_pool.reset_state)
