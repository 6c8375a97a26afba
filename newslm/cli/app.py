"""The parser and shared parameter types. Commands import torch lazily to keep `--help` fast."""

import gc
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from cyclopts import App, ArgumentCollection, CycloptsError, Group, Parameter

from newslm.config import ReadConfig
from newslm.config.checks import Config, explain_invalid
from newslm.utils.errors import NewslmError

if TYPE_CHECKING:
    from newslm.model import LanguageModel


def _format_default(default: object) -> str | None:
    """Format a default value for `--help`, or return None to omit an empty one."""
    return None if default in (None, (), {}) else str(default)


def _reject_fractions(app: App, commands: Sequence[str], arguments: ArgumentCollection) -> None:
    """Raise NewslmError if an integer flag has a fractional value, which cyclopts would round."""
    for argument in arguments:
        leaf_types = _get_leaf_types(argument.hint)
        if int not in leaf_types or float in leaf_types:
            continue
        for token in argument.tokens:
            with suppress(InvalidOperation):  # cyclopts reports values that are not numbers
                number = Decimal(token.value)
                if number.is_finite() and number != number.to_integral_value():
                    raise NewslmError(f"{argument.name} must be an integer, not {number}")


def _get_leaf_types(hint: Any) -> list[Any]:
    """Return the types inside any nesting of unions, tuples and `Annotated`."""
    arguments = get_args(hint)
    return [leaf for inner in arguments for leaf in _get_leaf_types(inner)] if arguments else [hint]


app = App(
    name="newslm",
    help="Train an LSTM language model on Japanese news text, then generate and score sentences.",
    help_format="plaintext",
    default_parameter=Parameter(
        negative_iterable=(), negative_none=(), show_default=_format_default
    ),
    config=_reject_fractions,  # cyclopts calls this with the tokens, before it converts them
    result_action="return_none",
    print_error=False,
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
)


def create_flag_group(title: str) -> Parameter:
    """Return the annotation that expands a config into one flag per field, under `title`."""
    return Parameter(name="*", group=Group.create_ordered(title))


Source = Annotated[str, Parameter(required=True, help="Files, directories or glob patterns.")]
Model = Annotated[Path, Parameter(help="A model file, checkpoint or save_pretrained directory.")]
Json = Annotated[bool, Parameter(negative=(), help="Print one JSON object per line.")]
Device = Annotated[str, Parameter(help="The device that runs the model: cpu, cuda or mps.")]
Label = Annotated[str | None, Parameter(help="Condition the model on this label.")]
Reading = Annotated[ReadConfig | None, create_flag_group("Reading")]


def get_given_options(*configs: Config | None) -> dict[str, Any]:
    """Return the options that flags set, even to the default: an `init_from` model may differ."""
    return {name: value for c in configs if c for name, value in c.get_explicit_options().items()}


def format_usage_error(error: CycloptsError) -> str:
    """Return a one-line message for an invalid command line."""
    from pydantic import ValidationError

    if error.argument and isinstance(error.__cause__, ValidationError):
        return explain_invalid(error.argument.field_info.name, error.__cause__)
    return str(error)


def load_model(path: Path, device: str) -> "LanguageModel":
    from newslm.model import LanguageModel
    from newslm.training.devices import select_device

    model = LanguageModel.load(path).to(select_device(device))
    # Scanning torch's objects in the collection at exit would take a sixth of a short command.
    gc.freeze()
    return model
