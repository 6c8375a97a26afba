"""Resolving a local path or a Hugging Face repository id to a model file."""

import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from newslm.utils.errors import NewslmError
from newslm.utils.extras import require_extra
from newslm.utils.files import PathLike

MODEL_FILENAME = "model.safetensors"
HUB_PREFIX = "hf://"
# The arguments of `hf_hub_download` that `from_pretrained` accepts.
DOWNLOAD_OPTIONS = ("revision", "token", "cache_dir", "force_download", "local_files_only")

_REPO_ID_PATTERN = re.compile(r"(\w[\w-]*)/(\w[\w.-]*)", re.ASCII)
_FILE_EXTENSIONS = (".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".onnx", ".model")
# `models/news` has the syntax of a repository id, but is a path even in another working directory.
_COMMON_DIRECTORIES = (
    *("models", "checkpoints", "pretrained", "weights", "base", "saved", "runs", "results"),
    *("out", "outputs", "artifacts", "build", "cache", "data", "tmp"),
)


def resolve_model_file(path: PathLike) -> Path:
    """Return `path`, or the model file in it if it is a directory."""
    expanded = Path(path).expanduser()
    return expanded / MODEL_FILENAME if expanded.is_dir() else expanded


def parse_repo_id(source: PathLike) -> str | None:
    """Return the repository id that `source` names, or None if it may be a local path."""
    if not isinstance(source, str):
        return None
    if source.startswith(HUB_PREFIX):
        return source.removeprefix(HUB_PREFIX)
    match = _REPO_ID_PATTERN.fullmatch(source)
    if not match or source.lower().endswith(_FILE_EXTENSIONS) or os.path.lexists(source):
        return None
    if _resembles_local_path(*match.groups()):
        raise NewslmError(
            f"there is no model file {source}; check the path, or write {HUB_PREFIX}{source} to "
            "download the repository of that name from the Hugging Face Hub"
        )
    return source


def download_model_file(repo_id: str, options: Mapping[str, Any]) -> Path:
    """Download the model file of `repo_id` to the huggingface_hub cache, and return its path."""
    require_extra("hub", f"downloading {repo_id}", "huggingface_hub")
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repo_id, MODEL_FILENAME, library_name="newslm", **options))
    except (OSError, ValueError, errors.XetDownloadError) as error:
        raise NewslmError(
            f"cannot download {MODEL_FILENAME} from the Hugging Face repository {repo_id!r}; "
            f"check the id, the connection and `hf auth login`: {' '.join(str(error).split())}"
        ) from error


def _resembles_local_path(owner: str, name: str) -> bool:
    """Whether `owner` is a directory name, or a probable typo of one that contains models."""
    if os.path.lexists(owner) or get_close_matches(owner.lower(), _COMMON_DIRECTORIES, cutoff=0.8):
        return True
    entries = [entry.name for entry in Path().glob("*")]
    return any(
        any(Path(directory).glob(pattern))
        for directory in get_close_matches(owner, entries, n=10)
        for pattern in (name, "*.safetensors", f"*/{MODEL_FILENAME}")
    )
