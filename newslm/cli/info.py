"""The `info` command."""

from newslm.cli.app import Json, Model, app
from newslm.cli.console import print_json
from newslm.utils.logging import escape_controls


@app.command(sort_key=4.4)
def info(model: Model, /, *, json: Json = False) -> None:
    """Print a model's architecture, parameter count and provenance."""
    from newslm.model import LanguageModel
    from newslm.serialization.model_info import format_info_rows, get_model_info
    from newslm.serialization.model_io import read_model

    # Unlike `LanguageModel.load`, this works without the model's tokenizer installed.
    model_info = get_model_info(read_model(model, LanguageModel))
    if json:
        print_json(model_info)
        return
    for depth, name, text in format_info_rows(model_info):
        print(escape_controls(f"{'  ' * depth}{name}: {text}".rstrip()))
