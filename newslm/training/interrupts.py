"""Deferring SIGINT and SIGTERM until the run has saved its state."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from newslm.model import LanguageModel
from newslm.training.history import History

# Windows has no SIGHUP.
_TERMINATION_SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)
]
# A launcher such as `torchrun` forwards SIGINT, so a repeat within this interval is a duplicate.
_DEBOUNCE_SECONDS = 1.0


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. `model` has its best weights so far, and `history` its records."""

    def __init__(self, model: LanguageModel, history: History) -> None:
        super().__init__("training was interrupted")
        self.model, self.history = model, history


class SignalHandler:
    """Records the first stop signal in `signal_number`, which is 0 until one arrives."""

    def __init__(self) -> None:
        self.signal_number = 0
        self._first_signal_time: float | None = None

    @contextmanager
    def defer_signals(self) -> Iterator[None]:
        """Record signals instead of handling them. A second SIGINT interrupts immediately."""
        numbers = [signal.SIGINT]
        # An ignored signal, such as SIGHUP under nohup, stays ignored.
        numbers += [n for n in _TERMINATION_SIGNALS if signal.getsignal(n) != signal.SIG_IGN]
        if threading.current_thread() is not threading.main_thread():
            numbers = []  # only the main thread can install signal handlers
        previous_handlers = {n: signal.signal(n, self._record_signal) for n in numbers}
        try:
            yield
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _record_signal(self, number: int, _: FrameType | None) -> None:
        self._first_signal_time = self._first_signal_time or time.monotonic()
        is_repeat = time.monotonic() > self._first_signal_time + _DEBOUNCE_SECONDS
        if number == signal.SIGINT and is_repeat:
            raise KeyboardInterrupt
        self.signal_number = self.signal_number or number


def raise_deferred_signal(number: int, model: LanguageModel, history: History) -> None:
    """Raise `Interrupted` for SIGINT, or send any other signal to its original handler."""
    if number == signal.SIGINT:
        raise Interrupted(model, history)
    is_fatal = signal.getsignal(number) == signal.SIG_DFL
    signal.raise_signal(number)
    if is_fatal:  # PID 1 of a container is not terminated by a signal that has no handler
        sys.exit(128 + number)
