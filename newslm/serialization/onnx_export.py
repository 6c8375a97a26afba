"""Exporting a model as one ONNX file, which includes its vocabulary and runs without PyTorch."""

import json
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from newslm.data import EOS, UNK
from newslm.model import LanguageModel, ModelState, copy_model, unwrap_model
from newslm.utils.errors import NewslmError
from newslm.utils.extras import require_extra
from newslm.utils.files import PathLike, check_writable, has_content, write_atomically

if TYPE_CHECKING:
    import onnx

OPSET_VERSION = 18
_MAX_FILE_BYTES = 2**31  # the limit of protobuf
_MAX_WEIGHT_BYTES = _MAX_FILE_BYTES - 2**26  # the remainder is for the vocabulary
_SURROGATES = range(0xD800, 0xE000)


def export_onnx(model: LanguageModel, out: PathLike, *, label: str | None = None) -> None:
    """Write `model` to `out` in float32, conditioned on `label`.

    docs/export.md describes the inputs, the outputs and the metadata.
    """
    model = unwrap_model(model)
    label_id = model.get_label_id(label)
    _check_output(out)
    if (size := 4 * sum(weight.numel() for weight in model.parameters())) > _MAX_WEIGHT_BYTES:
        raise NewslmError(
            f"the model has {size:,} bytes of weights, but an ONNX file is limited to 2 GB; "
            "export a smaller model"
        )
    import onnx

    # A copy, so that the caller's model keeps its device, dtype and mode.
    model = copy_model(model, lambda weight: weight.to("cpu", torch.float32, copy=True))
    proto = _export_graph(model, label_id)
    metadata = _collect_metadata(model, label)
    onnx.helper.set_model_props(
        proto, {key: json.dumps(value, ensure_ascii=False) for key, value in metadata.items()}
    )
    with write_atomically(out) as file:
        file.write(proto.SerializeToString())


def _check_output(out: PathLike) -> None:
    """Require the `onnx` extra, and allow overwriting only an ONNX model."""
    require_extra("onnx", "exporting", "onnx", "onnxscript")
    check_writable(out)
    if has_content(out) and not _is_onnx_model(Path(out).expanduser()):
        raise NewslmError(
            f"out would overwrite {out}, which is not an ONNX model; choose another path"
        )


def _is_onnx_model(path: Path) -> bool:
    import onnx

    try:
        return path.stat().st_size < _MAX_FILE_BYTES and bool(
            onnx.load_model_from_string(path.read_bytes()).graph.node
        )
    except Exception:  # protobuf raises its own exception classes
        return False


def _collect_metadata(model: LanguageModel, label: str | None) -> dict[str, Any]:
    """Return what a program needs to encode text as ids. It includes no fingerprints."""
    vocab, normalize = model.vocab, model.vocab.tokenizer_config.normalize
    characters = (chr(code) for code in range(sys.maxunicode + 1) if code not in _SURROGATES)
    return {
        "vocabulary": vocab.words,
        "spells": vocab.spells,
        "start_id": model.start_id,
        "end_id": EOS,
        "unknown_id": UNK,
        "context": model.context,
        "label": label,
        "segmenter": vocab.tokenizer_config.to_dict(),
        "normalization": {old: new for old in characters if (new := normalize(old)) != old},
    }


class _FlatStateModule(nn.Module):
    """The model with a constant label, and its state as separate inputs and outputs."""

    def __init__(self, model: LanguageModel, label_id: int) -> None:
        super().__init__()
        self.model, self.label_id = model, label_id

    def forward(self, ids: Tensor, tensors: list[Tensor]) -> tuple[Tensor, ...]:
        # The pointer cache is in chronological order, so its write index is always 0.
        write_index = [torch.zeros_like(ids[:, 0])] if self.model.copy_head else []
        state = ModelState.from_tensors([*tensors, *write_index])
        log_probs, state = self.model(ids, state, label_ids=torch.full((1, 1), self.label_id))
        return log_probs, *state.tensors()[: len(tensors)]


@torch.no_grad()
def _export_graph(model: LanguageModel, label_id: int) -> "onnx.ModelProto":
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    names = [f"{part}_{depth}" for depth in range(len(model.layers)) for part in ("hidden", "cell")]
    names += ["copy_keys", "copy_ids"] if model.copy_head else []
    # An example dimension of size 1 would be exported as a constant.
    ids, state = torch.full((2, 3), EOS), model.create_state(2).tensors()[: len(names)]
    with _suppress_exporter_warnings():
        program = torch.onnx.export(
            _FlatStateModule(model, label_id).eval(),
            (ids, state),
            input_names=["ids", *names],
            output_names=["log_probs", *(f"next_{name}" for name in names)],
            dynamic_shapes=({0: "batch", 1: "time"}, [{0: "batch"}] * len(names)),
            opset_version=OPSET_VERSION,
            verbose=False,
        )
    assert program is not None
    # Each node's metadata has a stack trace, with absolute paths.
    ClearMetadataAndDocStringPass()(program.model)
    return program.model_proto


@contextmanager
def _suppress_exporter_warnings() -> Iterator[None]:
    """The exporter warns about its own internals and about torchvision, which is not needed."""
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        for logger in map(logging.getLogger, ("torch.onnx", "onnxscript")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield
