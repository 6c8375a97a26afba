"""Progress reporting: log messages and the progress bar."""

import sys

from tqdm import tqdm

from newslm.training.callbacks import Callback
from newslm.training.history import Record
from newslm.training.state import TrainerState
from newslm.utils.logging import get_logger
from newslm.utils.progress import create_progress_bar

logger = get_logger(__name__)

_BAR_FORMAT = "training {percentage:3.0f}%|{bar}| {elapsed}, {desc}"
_LINE_INTERVAL_SECONDS = 30


class ProgressLog(Callback):
    """Logs the hyperparameters, the estimated duration and each record."""

    def on_start(self, run: TrainerState) -> None:
        config, hyperparameters = run.model.config, run.hyperparameters
        logger.info(
            f"training {config.num_layers} x {config.hidden_dim} with dropout {config.dropout:g} "
            f"on {run.model.device}: {run.epoch_tokens:,} tokens, {len(run.model.vocab):,} ids, "
            f"batches of {hyperparameters.batch_tokens:,}, "
            f"learning rate {hyperparameters.learning_rate:.2g}"
        )
        self._is_estimate_pending = run.config.max_seconds is None

    def on_step(self, run: TrainerState) -> None:
        if self._is_estimate_pending and (seconds := run.remaining_seconds) is not None:
            self._is_estimate_pending = False
            duration = tqdm.format_interval(seconds)
            epochs = run.hyperparameters.epochs
            logger.info(f"{epochs} {'epoch' if epochs == 1 else 'epochs'}; expect about {duration}")

    def on_validation(self, run: TrainerState, record: Record) -> None:
        logger.info(
            f"epoch {record.epoch:.1f}: training loss {record.train_loss:.3f}, "
            f"{record.describe_validation()}"
        )

    def on_end(self, run: TrainerState) -> None:
        if run.signal_number and not run.is_finished:
            logger.warning(f"interrupted at epoch {run.epoch:.1f}; keeping the best weights so far")
        elif run.history.best and not run.history.best.step:
            logger.warning("no epoch validated better than the starting weights, so they are kept")


class ProgressBar(Callback):
    """Shows a bar in a terminal or a notebook, and prints periodic lines to a redirected stderr."""

    def on_start(self, run: TrainerState) -> None:
        self._next_line_seconds = 0.0
        self._bar = tqdm(disable=True)  # remains if the next line raises an OSError
        self._bar = create_progress_bar(total=1.0, bar_format=_BAR_FORMAT, dynamic_ncols=True)

    def on_step(self, run: TrainerState) -> None:
        seconds = run.progress.seconds
        is_line_due = run.remaining_seconds is not None and seconds >= self._next_line_seconds
        if not self._bar.disable or (is_line_due and not run.is_finished):
            self._next_line_seconds = seconds + _LINE_INTERVAL_SECONDS
            self._show_status(run)

    def on_end(self, run: TrainerState) -> None:
        try:
            self._show_status(run)  # includes the final validation, which follows the last step
        finally:
            self._bar.close()

    def _show_status(self, run: TrainerState) -> None:
        status, fraction = _format_status(run), run.progress.fraction
        if self._bar.disable:
            print(f"training {fraction:.0%}, {status}", file=sys.stderr)
        else:
            self._bar.set_description_str(status, refresh=False)
            self._bar.update(fraction - self._bar.n)


def _format_status(run: TrainerState) -> str:
    parts = [f"epoch {run.epoch:.1f}"]
    if not run.history.stop_reason and (seconds := run.remaining_seconds):
        parts.append(f"expect {tqdm.format_interval(seconds)} more")
    if run.history.best_perplexity:
        parts.append(f"best perplexity {run.history.best_perplexity:.2f}")
    if run.history.best_bits_per_char:
        parts.append(f"{run.history.best_bits_per_char:.3f} bits per character")
    return ", ".join(parts)
