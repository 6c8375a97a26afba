"""Plots of a training run's loss, perplexity and bits per character."""

from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator
from numpy.typing import NDArray

if TYPE_CHECKING:
    from newslm.training.history import History

_TRAINING_COLOR, _VALIDATION_COLOR = "C0", "C1"
_SMOOTHING_FRACTION = 0.02  # of all steps, on each side of the moving average's center
_MAX_PLOTTED_LOSS = 50.0  # a diverged run's perplexity would overflow the logarithmic axis

Floats = NDArray[np.float64]


class NotebookFigure(Figure):
    """A figure that Jupyter displays without pyplot, which would change global state."""

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def plot_learning_curves(history: "History") -> Figure:
    """Plot loss and perplexity by step, and validation bits per character if it was measured."""
    has_bits = any(record.valid_bits_per_char is not None for record in history.records)
    panel_count = 3 if has_bits else 2
    figure = NotebookFigure(figsize=(4 * panel_count, 3.4), layout="constrained")
    loss_axes, perplexity_axes, *bits_axes = figure.subplots(1, panel_count, sharex=True)

    steps, losses = _get_training_losses(history)
    smoothed = _compute_moving_average(losses, radius=int(len(losses) * _SMOOTHING_FRACTION))
    marker = "." if len(steps) < 30 else ""
    loss_axes.plot(steps, losses, color=_TRAINING_COLOR, alpha=0.3, linewidth=0.8)
    loss_axes.plot(steps, smoothed, color=_TRAINING_COLOR, marker=marker, label="training")
    _plot_validation(loss_axes, history, "valid_loss")
    loss_axes.set_title("Loss (nats per morpheme)")

    perplexities = np.exp(np.minimum(smoothed, _MAX_PLOTTED_LOSS))
    perplexity_axes.plot(
        steps, perplexities, color=_TRAINING_COLOR, marker=marker, label="training"
    )
    _plot_validation(perplexity_axes, history, "valid_perplexity")
    perplexity_axes.set(title="Perplexity", yscale="log")
    perplexity_axes.yaxis.set_major_formatter(LogFormatter())
    perplexity_axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))

    for axes in bits_axes:
        _plot_validation(axes, history, "valid_bits_per_char")
        axes.set_title("Bits per character")
    for axes in figure.axes:
        axes.set_xlabel("step")
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        axes.grid(alpha=0.3)
        axes.legend(loc="upper right")
    return figure


def _get_training_losses(history: "History") -> tuple[Floats, Floats]:
    """Return the steps and their finite losses. Format 1 and 2 checkpoints have only records."""
    points = history.step_losses or [(r.step, r.train_loss) for r in history.records if r.step]
    steps, losses = np.array(points, np.float64).reshape(-1, 2).T
    is_finite = np.isfinite(losses)
    return steps[is_finite], losses[is_finite]


def _compute_moving_average(values: Floats, radius: int) -> Floats:
    """Return the mean of each value and up to `radius` neighbors on each side."""
    indices = np.arange(len(values))
    # The window stays symmetric at the start, where the loss falls too fast for a one-sided mean.
    starts = indices - np.minimum(indices, radius)
    stops = np.minimum(2 * indices - starts + 1, len(values))
    sums = np.concatenate([[0], np.cumsum(values)])
    return np.asarray((sums[stops] - sums[starts]) / (stops - starts))


def _plot_validation(axes: Axes, history: "History", metric: str) -> None:
    records = [record for record in history.records if getattr(record, metric) is not None]
    if records:
        steps, values = [r.step for r in records], [getattr(r, metric) for r in records]
        axes.plot(steps, values, "o-", color=_VALIDATION_COLOR, markersize=4, label="validation")
