"""The `export` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from newslm.cli.app import Label, Model, app, load_model


@app.command(sort_key=4.5)
def export(
    model: Model,
    /,
    *,
    out: Annotated[Path, Parameter(help="The ONNX file to write.")],
    label: Label = None,
) -> None:
    """Write a model as one ONNX file, which runs without PyTorch."""
    from newslm.serialization.onnx_export import export_onnx

    export_onnx(load_model(model, "cpu"), out, label=label)
