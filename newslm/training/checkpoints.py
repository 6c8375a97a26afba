"""Reading, writing and locking a checkpoint directory."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from torch import Tensor

from newslm.config import TrainConfig
from newslm.serialization.model_file import (
    CorruptFileError,
    StateDict,
    read_model_file,
    write_model_file,
)
from newslm.training.distributed import DistributedContext
from newslm.training.signature import Signature, check_signature
from newslm.utils.errors import NewslmError
from newslm.utils.files import explain_write_errors, remove_partial_files
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

MAX_CHECKPOINTS = 3
BEST_MODEL_NAME = "best.safetensors"
_CHECKPOINT_NAME = re.compile(r"step-\d{9}\.safetensors")


@dataclass(frozen=True)
class Checkpoint:
    """The contents of a checkpoint file."""

    model: StateDict
    """The serialized EMA model."""
    trainer_state: StateDict
    signature: Signature

    @property
    def step(self) -> int:
        return int(self.trainer_state["progress"]["step"])


def load_checkpoint(config: TrainConfig) -> Checkpoint | None:
    """Return the newest readable checkpoint. None if there is none, or without `config.resume`."""
    if not (config.resume and config.checkpoint_dir):
        return None
    for path in reversed(_list_checkpoints(config.checkpoint_dir.expanduser())):
        try:
            return read_model_file(path, _parse_checkpoint)
        except CorruptFileError:
            logger.warning("%s is corrupt; trying the previous checkpoint", path)
    return None


class CheckpointWriter:
    """Maintains `step-N.safetensors` for the latest checkpoints, and `best.safetensors`."""

    def __init__(self, directory: Path, signature: Signature) -> None:
        self.directory, self._signature = directory.expanduser(), signature

    @contextmanager
    def acquire_directory(
        self, checkpoint: Checkpoint | None, resume: bool, distributed: DistributedContext
    ) -> Iterator[None]:
        """Lock the directory. Raise an error if its files belong to a different run."""
        with _lock_directory(self.directory) if distributed.is_main else nullcontext():
            if checkpoint:
                check_signature(self._signature, checkpoint.signature, self.directory)
            else:
                self._check_unused(resume)
            if len(set(distributed.all_gather(checkpoint and checkpoint.step))) > 1:
                raise NewslmError(
                    f"checkpoint_dir {self.directory} differs between machines; "
                    "use a shared directory"
                )
            if distributed.is_main:
                remove_partial_files(self.directory)
            yield

    def write_checkpoint(
        self, model: StateDict, trainer_state: StateDict, best_weights: dict[str, Tensor]
    ) -> None:
        """Write a checkpoint and the best model. After step 0, a write error is only logged."""
        step = trainer_state["progress"]["step"]
        path = self.directory / f"step-{step:09}.safetensors"
        run = trainer_state | {"signature": self._signature}
        best_model = model | {"weights": best_weights}
        try:
            write_model_file(path, {"model": model, "run": run})
            write_model_file(self.directory / BEST_MODEL_NAME, {"model": best_model})
        except NewslmError as error:
            if not step:
                raise
            logger.warning("%s. Training continues, and earlier checkpoints are intact", error)
        else:
            self._delete_old_checkpoints(path)

    def _check_unused(self, resume: bool) -> None:
        if _list_checkpoints(self.directory) or (self.directory / BEST_MODEL_NAME).is_file():
            raise NewslmError(
                f"{self.directory} has no readable checkpoint to resume from; "
                "choose another checkpoint_dir to start a new run"
                if resume
                else f"{self.directory} contains another run's checkpoints; "
                "set resume=True to continue that run, or choose another checkpoint_dir"
            )

    def _delete_old_checkpoints(self, newest: Path) -> None:
        # Checkpoints after `newest` failed to load; exclude them from MAX_CHECKPOINTS.
        paths = [path for path in _list_checkpoints(self.directory) if path <= newest]
        for path in paths[:-MAX_CHECKPOINTS]:
            try:
                path.unlink(missing_ok=True)
            except OSError as error:  # Windows cannot delete a file that is open
                logger.warning("cannot delete the old checkpoint %s: %s", path, error.strerror)


def _parse_checkpoint(contents: StateDict) -> Checkpoint:
    return Checkpoint(contents["model"], contents["run"], contents["run"]["signature"])


def _list_checkpoints(directory: Path) -> list[Path]:
    paths = directory.glob("step-*")
    return sorted(path for path in paths if _CHECKPOINT_NAME.fullmatch(path.name))


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold a file lock, which the operating system releases even if the process is killed."""
    lock = FileLock(directory / ".lock", blocking=False)
    with explain_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise NewslmError(
                f"another run is using {directory}; wait for it, or choose another checkpoint_dir"
            ) from None
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            logger.warning(
                "the file system of checkpoint_dir %s does not support locks; "
                "make sure that no other run uses the directory",
                directory,
            )
    try:
        yield
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
