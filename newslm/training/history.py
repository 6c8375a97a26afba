"""The metrics of a training run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from newslm.utils.errors import NewslmError
from newslm.utils.extras import require_extra
from newslm.utils.files import PathLike, check_writable, write_atomically
from newslm.utils.html import render_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

StopReason = Literal["epochs", "max_seconds", "early_stop", "interrupted", "diverged"]

_PLOT_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
_MAX_TABLE_ROWS = 10
_TABLE_FORMATS = {
    "epoch": ".1f",
    "step": ",",
    "seconds": ".1f",
    "train_loss": ".3f",
    "valid_loss": ".3f",
    "valid_perplexity": ".2f",
    "valid_bits_per_char": ".3f",
}


@dataclass(frozen=True)
class Record:
    """The metrics at one validation. Losses are in nats per morpheme or sentence end."""

    epoch: float
    step: int
    seconds: float
    learning_rate: float
    train_loss: float
    """The mean over the batches since the previous record, with dropout enabled."""
    valid_loss: float | None
    valid_perplexity: float | None
    valid_bits_per_char: float | None = None
    """Also None if the validation text has a literal `<unk>`, whose length is unknown."""

    def describe_validation(self) -> str:
        """Format the validation metrics for a log message."""
        if self.valid_perplexity is None:
            return "not validated"
        bits = self.valid_bits_per_char
        suffix = "" if bits is None else f", {bits:.3f} bits per character"
        return f"validation perplexity {self.valid_perplexity:.2f}{suffix}"


@dataclass
class History:
    """A run's validation records, stop reason and duration."""

    records: list[Record] = field(default_factory=list)
    stop_reason: StopReason | None = None
    seconds: float = 0.0
    saved_to: Path | None = None
    """The file to which `newslm.train` wrote the model."""
    step_losses: list[tuple[int, float]] = field(default_factory=list, repr=False)
    """(step, training loss) pairs in step order, in the unit of `Record.train_loss`."""

    @property
    def completed(self) -> bool:
        """Whether the run finished without being interrupted and without diverging."""
        return self.stop_reason in ("epochs", "max_seconds", "early_stop")

    @property
    def best(self) -> Record | None:
        """The record with the lowest `valid_loss`. Training restores that record's weights."""
        validated = [record for record in self.records if record.valid_loss is not None]
        return min(validated, key=lambda record: record.valid_loss or 0, default=None)

    @property
    def best_perplexity(self) -> float | None:
        return self.best.valid_perplexity if self.best else None

    @property
    def best_bits_per_char(self) -> float | None:
        return self.best.valid_bits_per_char if self.best else None

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Return the learning curves as a matplotlib figure, and save it if `path` is given.

        Requires the `plot` extra.
        """
        check_plottable(path)
        from newslm.visualization.learning_curves import plot_learning_curves

        figure = plot_learning_curves(self)
        if path is not None:
            with write_atomically(path) as file:
                figure.savefig(file, format=_get_image_format(path), dpi=120)
        return figure

    def _repr_html_(self) -> str:
        summary = {
            "stop_reason": self.stop_reason,
            "seconds": f"{self.seconds:.1f}",
            "best": self.best.describe_validation() if self.best else "not validated",
        }
        rows = [_format_record(record) for record in self.records]
        if len(rows) > _MAX_TABLE_ROWS:
            half = _MAX_TABLE_ROWS // 2
            rows[half:-half] = [["…"] * len(_TABLE_FORMATS)]
        return render_table(summary) + render_table(rows, columns=list(_TABLE_FORMATS))


def check_plottable(path: PathLike | None) -> None:
    """Raise NewslmError if matplotlib is missing or `path` cannot be written as an image."""
    require_extra("plot", "plotting", "matplotlib")
    if path is None:
        return
    if _get_image_format(path) not in _PLOT_FORMATS:
        raise NewslmError(
            f"plot file {path} has an unsupported extension; "
            f"expected one of .{', .'.join(_PLOT_FORMATS)}"
        )
    check_writable(path)


def _get_image_format(path: PathLike) -> str:
    return Path(path).suffix[1:].lower()


def _format_record(record: Record) -> list[str]:
    return [
        "-" if (value := getattr(record, name)) is None else format(value, spec)
        for name, spec in _TABLE_FORMATS.items()
    ]
