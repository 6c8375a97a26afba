"""Flatten a row into cells with dotted names such as `articles.body`, and parse their values."""

import json
import math
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

UNNAMED = "(no name)"
"""The column name for a value outside any object."""

ERROR_VALUES = frozenset(
    {"#N/A", "#NAME?", "#DIV/0!", "#GETTING_DATA", "#REF!", "#VALUE!", "#NUM!", "#NULL!", "#ERROR!"}
    | {"#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!"}
)
"""Spreadsheet error values, which are read as empty cells in every format."""

Value = str | list[Any]
"""A string, or nested lists of strings."""

_ID = re.compile(r"\d|^https?://")
_STRING_LITERAL = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
# The repr of a Python list or a numpy array of strings, as pandas writes it to CSV.
_LIST_LITERAL = re.compile(rf"\[\s*+(?:(?:{_STRING_LITERAL.pattern})[,\s]*+)*+\]")
_ESCAPE = re.compile(r"\\(?:x(..)|.)|\"")


class Cell(NamedTuple):
    """A value, its dotted name, and the innermost object that contains it."""

    name: str
    value: Any
    parent: dict[str, Any]


def iter_cells(item: Any, path: str = "", parent: dict[str, Any] | None = None) -> Iterator[Cell]:
    """Yield every cell of `item`. Keys that are ids are omitted from the names."""
    if isinstance(item, dict):
        is_keyed = bool(path) and len(item) > 1 and are_ids(item)
        for key, child in item.items():
            yield from iter_cells(child, path if is_keyed else join_path(path, key), item)
    elif isinstance(item, list) and contains_objects(item):
        for child in item:
            yield from iter_cells(child, path, parent)
    else:
        yield Cell(path or UNNAMED, item, parent or {})


def join_path(path: str, key: object) -> str:
    """Return the dotted name of `key` inside `path`."""
    return f"{path}.{key}" if path else str(key)


def contains_objects(item: Any) -> bool:
    """Return whether `item` is an object, or a list with an object at any depth."""
    return isinstance(item, dict) or (isinstance(item, list) and any(map(contains_objects, item)))


def are_ids(keys: Collection[Any]) -> bool:
    """Return whether all `keys` contain a digit or are URLs, unlike typical field names."""
    return bool(keys) and all(_ID.search(str(key)) for key in keys)


def parse_cell(value: Any) -> Value | None:
    """Return the text of a cell, or None if it has none. A number is converted to text."""
    if isinstance(value, str):
        if value[:1] == "[" and _LIST_LITERAL.fullmatch(value):
            return _parse_list_literal(value)
        return "" if value[:1] == "#" and value.strip() in ERROR_VALUES else value
    if isinstance(value, list):
        items = (parse_cell(item) if isinstance(item, list) else item for item in value)
        return [item for item in items if isinstance(item, str | list)] or None
    is_number = type(value) is int or (type(value) is float and math.isfinite(value))
    return str(value) if is_number else None


def _parse_list_literal(text: str) -> Value | None:
    items = (_ESCAPE.sub(_convert_escape, item[1:-1]) for item in _STRING_LITERAL.findall(text))
    try:
        return json.loads('["' + '","'.join(items) + '"]', strict=False) if text[2:] else None
    except ValueError:
        return text


def _convert_escape(match: re.Match[str]) -> str:
    r"""Convert a Python escape to JSON, which differs only in \x and quotes."""
    return f"\\u00{match[1]}" if match[1] else {"\\'": "'", '"': '\\"'}.get(match[0], match[0])
