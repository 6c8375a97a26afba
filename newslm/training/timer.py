"""Elapsed and remaining training time."""

import time
from dataclasses import replace

from newslm.training.schedule import WARMUP_STEPS, TrainProgress


class TrainingTimer:
    """Measures the seconds since the start of a run, across resumes."""

    def __init__(self) -> None:
        self._start_time = time.perf_counter()
        self._reference_progress: TrainProgress | None = None
        self.validation_seconds = self.checkpoint_seconds = 0.0

    @property
    def elapsed_seconds(self) -> float:
        return time.perf_counter() - self._start_time

    @property
    def reserved_seconds(self) -> float:
        """The part of `max_seconds` to reserve for the final validation and for saving."""
        return self.validation_seconds + 2 * self.checkpoint_seconds

    def add_seconds(self, seconds: float) -> None:
        """Include the time that elapsed before the run was resumed."""
        self._start_time -= seconds

    def estimate_remaining_seconds(self, progress: TrainProgress) -> float | None:
        """Extrapolate from the throughput since the first call. None until that is measurable."""
        if progress.step < WARMUP_STEPS:  # the first steps include kernel initialization
            return None
        reference = self._reference_progress = self._reference_progress or replace(progress)
        seconds = progress.seconds - reference.seconds
        fraction = progress.fraction - reference.fraction
        if seconds < 1 or progress.step < reference.step + 10 or not fraction:
            return None
        return (1 - progress.fraction) * seconds / fraction
