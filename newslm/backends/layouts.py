"""Convert a JSON value that represents a whole table to rows."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from newslm.backends.cells import Cell, are_ids, contains_objects, iter_cells, join_path
from newslm.backends.columns import is_common_name, is_mostly_prose, is_sentence, normalize_name

_MAX_FIELDS = 50  # an object with more keys is keyed by id or title


class Wrapper(dict[str, Any]):
    """A file's only object, which may wrap arrays of records, as an API response does."""


def iter_wrapped_records(
    value: dict[str, Any], is_text: Callable[[str], bool], path: str = "", outer: Any = ()
) -> Iterator[tuple[dict[str, Any], list[Cell]]]:
    """Yield the fields and cells of each record. It inherits the scalars of enclosing objects."""
    own = [Cell(join_path(path, k), v, value) for k, v in value.items() if not contains_objects(v)]
    outer = dict(outer) | {k: v for k, v in value.items() if not isinstance(v, dict | list)}
    shared = [Cell(key, scalar, outer) for key, scalar in outer.items() if not is_text(key)]
    if any(is_text(cell.name) for cell in own):
        yield outer | value, own + shared
    for key, child in value.items():
        if isinstance(child, dict):
            yield from iter_wrapped_records(child, is_text, join_path(path, key), outer)
        elif contains_objects(child):
            items = [(row, list(iter_cells(row, join_path(path, key)))) for row in child]
            if any(is_text(cell.name) for _, cells in items for cell in cells):
                for row, cells in items:
                    yield outer | (row if isinstance(row, dict) else {}), cells + shared


def split_file_value(value: Any, column: str | None) -> list[Any]:
    """Return the rows of a file's only value."""
    if isinstance(value, list) and len(value) == 1 and _is_group(value[0]):
        value = value[0]
    rows = _tabulate_value(value, set(normalize_name(column or "").split(".")) - {""})
    if isinstance(rows, dict) and "id" not in map(normalize_name, rows):
        return [Wrapper(rows)]
    return rows if isinstance(rows, list) else [rows]


def expand_keyed_row(row: Any) -> list[Any]:
    """Return the records under a row's keys if those are ids or dates, or else `[row]`."""
    return _flatten_keys(row, set()) if _is_group(row) and are_ids(row) else [row]


def _is_group(value: Any) -> bool:
    return isinstance(value, dict) and all(contains_objects(v) or v == [] for v in value.values())


def _tabulate_value(value: Any, names: set[str]) -> Any:
    """Replace each table in `value` by a list of rows. `names` are the parts of `column`."""
    match value:
        case {"columns": list(columns), "data": list(rows)} if _are_all(list, rows):
            return [dict(zip(map(str, columns), row, strict=False)) for row in rows]
        case {"schema": {"fields": list()}, "data": list(rows)}:  # pandas' orient="table"
            return rows
        case {"name": name, "index": list(), "data": list(cells)}:  # a Series, orient="split"
            return [{str(name or "text"): cell} for cell in cells]
        case list() if _is_matrix(value, names):
            return [{str(number): cell for number, cell in enumerate(row, 1)} for row in value]
        case dict() if _is_column_major(value, names):
            index = next(iter(value.values()))
            return [{"key": key} | {name: value[name][key] for name in value} for key in index]
        case dict() if _is_keyed(value, names):
            return _flatten_keys(value, names)
        case dict() if _is_rectangular(list(value.values())):
            return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
        case dict():
            return {key: _tabulate_value(child, names) for key, child in value.items()}
    return value


def _is_matrix(rows: list[Any], names: set[str]) -> bool:
    """Return whether `rows` are table rows, rather than lists of morphemes or paragraphs."""
    if not _is_rectangular(rows) or any(isinstance(cell, list) for cell in rows[0]):
        return False
    columns = list(zip(*rows[:1000], strict=True))
    if any(map(str.isdigit, names)) or not all(_are_all(str, cells) for cells in columns):
        return True
    return len({any(len(c) > 5 and is_sentence(c) for c in cells) for cells in columns}) > 1


def _is_rectangular(rows: list[Any]) -> bool:
    return _are_all(list, rows) and len(set(map(len, rows))) == 1 and not contains_objects(rows)


def _is_column_major(value: dict[str, Any], names: set[str]) -> bool:
    """Return whether `value` is `{column: {index: cell}}`, as pandas writes by default."""
    children = list(value.values())
    index = children[0] if _are_all(dict, children) else None
    if index is None or any(child.keys() != index.keys() for child in children):
        return False
    if _are_field_names(index, names) or any(map(contains_objects, index.values())):
        return False
    if _are_field_names(value, names):
        return True
    # The cells of a column have one type, whereas those of a row differ.
    matrix = [[child[key] for key in islice(index, 100)] for child in children[:100]]
    gain = _measure_uniformity(matrix) - _measure_uniformity(list(zip(*matrix, strict=True)))
    return gain > 0 if gain else (are_ids(index), len(index)) >= (are_ids(value), len(value))


def _measure_uniformity(groups: Sequence[Iterable[Any]]) -> float:
    """Return the fraction of `groups` whose cells agree in type and in being sentences."""
    kind_counts = [len({(type(cell), is_sentence(cell)) for cell in cells}) for cells in groups]
    return kind_counts.count(1) / max(len(groups), 1)


def _is_keyed(value: dict[str, Any], names: set[str]) -> bool:
    """Return whether the keys of `value` are ids, dates, titles or categories."""
    if _are_field_names(value, names):
        return False
    id_count = sum(are_ids([key]) for key in value)
    if id_count == len(value) or id_count >= max(2, 2 * len(value) / 3):
        return True
    rows = [row for v in value.values() for row in (v if isinstance(v, list) else [v])]
    if len(value) > 1 and _are_all(dict, rows):
        shared_names = set(rows[0]).intersection(*rows)
        return 2 * len(shared_names) >= max(map(len, rows)) or all(map(are_ids, rows))
    is_text = len(value) > 1 and _are_all(str, rows) and len(set(map(type, value.values()))) == 1
    return is_text and (len(value) > _MAX_FIELDS or is_mostly_prose(rows))


def _flatten_keys(value: dict[str, Any], names: set[str]) -> list[dict[str, Any]]:
    """Return the rows under every key, each with its key in the field `key`."""
    rows = []
    for key, child in value.items():
        is_nested = isinstance(child, dict) and are_ids(child)  # as in {year: {id: record}}
        if is_nested and (_is_group(child) or is_mostly_prose(child.values())):
            child = _tabulate_value(child, names)
        for row in child if isinstance(child, list) and contains_objects(child) else [child]:
            rows.append({"key": key} | (row if isinstance(row, dict) else {"text": row}))
    return rows


def _are_field_names(keys: Collection[str], names: set[str]) -> bool:
    # Among many title keys, one may equal a common field name by chance.
    common_count = sum(map(is_common_name, keys))
    return _MAX_FIELDS * common_count > len(keys) or not names.isdisjoint(map(normalize_name, keys))


def _are_all(item_type: type, items: Collection[Any]) -> bool:
    return bool(items) and all(isinstance(item, item_type) for item in items)
