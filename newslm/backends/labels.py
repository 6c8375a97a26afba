"""Read labels from the cells of a record."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from newslm.backends.cells import ERROR_VALUES, Cell, parse_cell
from newslm.backends.columns import matches_suffix
from newslm.utils.errors import NewslmError

MAX_LABELS = 1000

# pandas converts an integer column with missing values to floats.
_INTEGRAL_FLOAT = re.compile(r"(-?\d+)\.0")


class MissingLabelColumnError(NewslmError):
    """`label_column` was specified, but the source has no such column."""


def parse_label(value: Any) -> str | None:
    """Return the label for a cell value, which is the same in every format, or None if empty."""
    if value is None or value == "" or value != value:  # NaN differs from itself
        return None
    if isinstance(value, list) or (isinstance(value, str) and value[:2] in ("['", '["', "[]")):
        items = value if isinstance(value, list) else parse_cell(value) or []
        if isinstance(items, list):
            return _get_single_label(items)
    label = unicodedata.normalize("NFC", str(value).strip())
    if match := _INTEGRAL_FLOAT.fullmatch(label):
        return match[1]
    return None if not label or label in ERROR_VALUES else label


def find_labels(texts: list[Cell], cells: list[Cell], label_column: str) -> list[str | None]:
    """Return the label of each of `texts`, which are among the `cells` of one record.

    A label in the same object as the text takes precedence, then the least deeply nested one.
    """
    matches = [cell for cell in cells if matches_suffix(cell.name, label_column)]
    own_values = {id(cell.parent): cell.value for cell in matches}
    text_parents = {id(cell.parent) for cell in texts}
    shared = [cell for cell in matches if id(cell.parent) not in text_parents]
    depth = min((cell.name.count(".") for cell in shared), default=0)
    default = [cell.value for cell in shared if cell.name.count(".") == depth]
    return [parse_label(own_values.get(id(cell.parent), default)) for cell in texts]


def _get_single_label(values: Iterable[Any]) -> str | None:
    labels = sorted(set(filter(None, map(parse_label, values))))
    if len(labels) > 1:
        raise NewslmError(
            f"label_column has several labels for one record, such as {labels[:3]}; "
            "select a column with one label per record"
        )
    return labels[0] if labels else None
