"""The `train` command."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from newslm.cli.app import Reading, Source, app, create_flag_group, get_given_options
from newslm.config import JobConfig, ModelConfig, TrainConfig
from newslm.config.checks import Count
from newslm.utils.logging import escape_controls


@dataclass(frozen=True, kw_only=True)
class _ModelFlags(ModelConfig):
    context: Literal["sentence", "document", "stream"] = "document"
    cutoffs: Annotated[tuple[Count, ...] | None, Parameter(negative="--empty-cutoffs")] = None


@app.command(sort_key=1)
def train(
    *source: Source,
    out: Annotated[Path, Parameter(help="The model file to write.")],
    reading: Reading = None,
    job: Annotated[JobConfig | None, create_flag_group("Data and outputs")] = None,
    training: Annotated[TrainConfig | None, create_flag_group("Training")] = None,
    architecture: Annotated[_ModelFlags | None, create_flag_group("Model")] = None,
) -> None:
    """Train a model on your text."""
    from newslm.workflows import train_with_history

    _, history = train_with_history(
        source, out=out, **get_given_options(reading, job, training, architecture)
    )
    if history.saved_to:
        metrics = history.best.describe_validation() if history.best else "not validated"
        name = escape_controls(str(history.saved_to))
        print(f"{name}: {metrics} after {history.seconds:.1f} s ({history.stop_reason})")
    if history.saved_to not in (None, out):
        sys.exit(1)  # `out` still holds the previous model
