"""The container format of model files and checkpoints: nested JSON values and tensors.

It is a safetensors file. Its metadata holds a JSON document in which each tensor is replaced by a
reference to its name.
"""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from newslm.serialization.migrations import migrate_state
from newslm.utils.errors import NewslmError
from newslm.utils.files import PathLike, write_atomically

FORMAT_VERSION = 3
# safetensors writes metadata keys in random order, so a single key keeps the output deterministic.
_METADATA_KEY = "document"

StateDict = dict[str, Any]


class CorruptFileError(NewslmError):
    """The file is corrupt, or was not written by newslm."""


def write_model_file(path: PathLike, state: StateDict) -> None:
    """Write `state` atomically, with the format version and a checksum."""
    tensors: dict[str, Tensor] = {}
    document = _extract_tensors(state, "", tensors)
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise NewslmError(f"{path} was not written: tensor {name} is not finite; train again")
    header = {"newslm_format": FORMAT_VERSION, "sha256": _compute_checksum(document, tensors)}
    metadata = {_METADATA_KEY: json.dumps(header | document, ensure_ascii=False)}
    with write_atomically(path) as file:
        file.write(safetensors.torch.save(tensors, metadata))


def read_model_file[T](path: PathLike, deserialize: Callable[[StateDict], T]) -> T:
    """Read, verify and migrate the state in `path`, and return `deserialize(state)`."""
    source = Path(path).expanduser()
    if not source.is_file():
        raise NewslmError(f"there is no model file {path}; check the path, or train a model first")
    try:
        with safetensors.safe_open(source, "pt") as file:
            metadata = file.metadata() or {}
            document = json.loads(metadata.pop(_METADATA_KEY))
            # Format 1 stores the header as separate metadata keys.
            header = metadata or {key: document.pop(key) for key in ("newslm_format", "sha256")}
            version = _parse_version(path, header["newslm_format"])
            # The tensors are memory-mapped, and would otherwise change with the file.
            tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
        if header["sha256"] != _compute_checksum(document, tensors):
            raise ValueError("checksum mismatch")
        return deserialize(migrate_state(_insert_tensors(document, tensors), version))
    except OSError as error:
        raise NewslmError(f"cannot read {path}: {error}; check its permissions") from error
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError, RuntimeError) as error:
        raise CorruptFileError(
            f"{path} is corrupt or not a newslm file ({error}); copy it again, or train again"
        ) from error


def _parse_version(path: PathLike, value: str | int) -> int:
    version = int(value)
    if version > FORMAT_VERSION:
        raise NewslmError(
            f"{path} has newslm_format={version}; expected 1 to {FORMAT_VERSION}; upgrade newslm"
        )
    return version


def _compute_checksum(document: StateDict, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(document, ensure_ascii=False).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype}{list(tensor.shape)}".encode())
        digest.update(tensor.numpy().data)
    return digest.hexdigest()


def _extract_tensors(node: Any, name: str, tensors: dict[str, Tensor]) -> Any:
    """Copy the tensors under `node` into `tensors`, and return `node` with references instead."""
    if isinstance(node, np.ndarray):
        node = torch.from_numpy(node.copy())
    if isinstance(node, Tensor):
        # safetensors rejects tensors that share memory, as cuDNN's LSTM weights do.
        dtype = torch.float32 if node.is_floating_point() else node.dtype
        layout = torch.contiguous_format
        tensors[name] = node.detach().to("cpu", dtype, copy=True, memory_format=layout)
        return {"$tensor": name}
    if isinstance(node, dict):
        return {k: _extract_tensors(v, f"{name}/{k}".lstrip("/"), tensors) for k, v in node.items()}
    if _may_contain_tensors(node):
        return [_extract_tensors(v, f"{name}/{index}", tensors) for index, v in enumerate(node)]
    return node


def _insert_tensors(node: Any, tensors: dict[str, Tensor]) -> Any:
    """The inverse of `_extract_tensors`."""
    if isinstance(node, dict):
        if "$tensor" in node:
            return tensors[node["$tensor"]]
        return {key: _insert_tensors(value, tensors) for key, value in node.items()}
    if _may_contain_tensors(node):
        return [_insert_tensors(value, tensors) for value in node]
    return node


def _may_contain_tensors(node: object) -> bool:
    """Whether `node` is a sequence to traverse. The vocabulary's long lists are skipped."""
    return isinstance(node, list | tuple) and bool(node) and not isinstance(node[0], str | int)
