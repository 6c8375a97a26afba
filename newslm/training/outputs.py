"""Checking a job's output paths, and writing its final model and plot without losing either."""

import tempfile
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from newslm.model import LanguageModel
from newslm.training.history import History, check_plottable
from newslm.utils.errors import NewslmError
from newslm.utils.files import PathLike, check_log_output, check_model_output, find_unused_path
from newslm.utils.logging import get_logger

logger = get_logger(__name__)


class ModelSaveError(NewslmError):
    """Writing `out` failed. `history.saved_to` is the fallback file, or None if there is none."""

    model: LanguageModel
    history: History


def check_outputs(out: PathLike | None, plot: Path | None, log_file: Path | None) -> None:
    """Check before training that each output path is writable and distinct."""
    if out:
        check_model_output(out)
    if log_file:
        check_log_output(log_file)
    if plot:
        check_plottable(plot)
    paths = {"out": out, "plot": plot, "log_file": log_file}
    resolved = {name: Path(path).expanduser().resolve() for name, path in paths.items() if path}
    for first, second in combinations(resolved, 2):
        if resolved[first] == resolved[second]:
            raise NewslmError(
                f"{first} would overwrite {second} in {paths[first]}; choose different paths"
            )


def save_final_model(model: LanguageModel, history: History, out: Path, protected: bool) -> None:
    """Write `model` to `out`, and set `history.saved_to`.

    If the run is incomplete or `out` is `protected`, an existing `out` is left unchanged.
    """
    status = history.stop_reason if not history.completed else "unvalidated" if protected else None
    try:
        path = find_unused_path(out, status) if status else out
        model.save(path)
    except (NewslmError, OSError) as cause:
        history.saved_to = _save_to_fallback(model, out)
        outcome = (
            f"The model was written to {history.saved_to} instead"
            if history.saved_to
            else "No other directory could be written; in Python, the model is `error.model`"
        )
        error = ModelSaveError(f"{cause}. {outcome}")
        error.model, error.history = model, history
        raise error from cause
    history.saved_to = path
    if status:
        unchanged = "" if path == out else f", and left {out} unchanged"
        logger.warning(f"wrote the {status} run's model to {path}{unchanged}")


def save_plot(history: History, path: Path) -> None:
    """Write the learning curves. A failure is only logged, so that the job returns its model."""
    try:
        if not history.completed:
            path = find_unused_path(path, str(history.stop_reason))
        history.plot(path)
    except NewslmError as error:
        logger.warning("%s", error)


def _save_to_fallback(model: LanguageModel, out: Path) -> Path | None:
    """Try the directory of `out`, the working directory, then a private temporary directory."""

    def save_in_directory(directory: Path) -> Path | None:
        with suppress(NewslmError, OSError):
            path = directory.expanduser().absolute() / f"{out.stem}.recovered{out.suffix}"
            model.save(path := find_unused_path(path, "new"))
            return path
        return None

    path = save_in_directory(out.parent) or save_in_directory(Path())
    if not path:
        with suppress(OSError):
            directory = Path(tempfile.mkdtemp(prefix="newslm-"))
            if not (path := save_in_directory(directory)):
                directory.rmdir()
    return path
