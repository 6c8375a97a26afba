"""The callback protocol, early stopping and the JSON Lines log."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from newslm.training.history import Record
from newslm.training.state import TrainerState
from newslm.utils.files import check_log_output
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

# An epoch of a tiny corpus has too few steps to show that the validation loss has converged.
MIN_PATIENCE_STEPS = 50


class Callback:
    """Override any of these methods and pass the object to `Trainer`. Only rank 0 calls them."""

    def on_start(self, run: TrainerState) -> None:
        """Called before the first step, also when resuming."""

    def on_step(self, run: TrainerState) -> None:
        """Called after each step."""

    def on_validation(self, run: TrainerState, record: Record) -> None:
        """Called after `record` is appended to the history."""

    def on_epoch(self, run: TrainerState) -> None:
        """Called after each complete epoch, and after the last step."""

    def on_end(self, run: TrainerState) -> None:
        """Called when training stops, also after an interrupt or an exception."""


class CallbackList(Callback):
    """Dispatches each event to `callbacks`. An `OSError` is logged and does not stop training."""

    def __init__(self, callbacks: Sequence[Callback]) -> None:
        self._callbacks = callbacks
        self._logged_messages: set[str] = set()

    def on_start(self, run: TrainerState) -> None:
        self._dispatch_event(lambda callback: callback.on_start(run))

    def on_step(self, run: TrainerState) -> None:
        self._dispatch_event(lambda callback: callback.on_step(run))

    def on_validation(self, run: TrainerState, record: Record) -> None:
        self._dispatch_event(lambda callback: callback.on_validation(run, record))

    def on_epoch(self, run: TrainerState) -> None:
        self._dispatch_event(lambda callback: callback.on_epoch(run))

    def on_end(self, run: TrainerState) -> None:
        self._dispatch_event(lambda callback: callback.on_end(run))

    def _dispatch_event(self, call_handler: Callable[[Callback], None]) -> None:
        for callback in self._callbacks:
            try:
                call_handler(callback)
            except OSError as error:
                message = f"{type(callback).__name__} failed ({error}); training continues"
                if message not in self._logged_messages:
                    self._logged_messages.add(message)
                    logger.warning("%s", message)


class EarlyStopping(Callback):
    """Starts the final decay when the validation loss has not improved for `patience` epochs."""

    def __init__(self, patience: int) -> None:
        self.patience = patience

    def on_validation(self, run: TrainerState, record: Record) -> None:
        best = run.history.best
        if (
            best
            and record.epoch - best.epoch >= self.patience
            and record.step - best.step >= MIN_PATIENCE_STEPS
        ):
            run.wind_down()


class JsonLinesLog(Callback):
    """Appends each record to a file, as one JSON object per line."""

    def __init__(self, path: Path) -> None:
        check_log_output(path)
        self.path = path.expanduser()

    def on_validation(self, run: TrainerState, record: Record) -> None:
        try:
            with self.path.open("a", encoding="utf-8") as file:
                print(json.dumps(asdict(record)), file=file)
        except OSError as error:
            logger.warning("cannot write log_file %s: %s", self.path, error.strerror)
