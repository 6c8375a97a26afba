"""Read data frames, series and datasets by duck typing, without importing their libraries."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from newslm.backends.records import RecordBackend
from newslm.backends.streams import is_rereadable
from newslm.utils.errors import NewslmError

ARROW_BATCH_SIZE = 1024

_TABLE_ATTRIBUTES = (
    "itertuples",
    "collect_schema",
    "to_batches",
    "read_next_batch",
    "column_names",
)
_SERIES_ATTRIBUTES = ("to_list", "to_pylist", "column_name")


def is_in_memory(source: object) -> bool:
    """Return whether `source` is a data frame, a series or a dataset, rather than paths."""
    if isinstance(source, str | os.PathLike):
        return False
    is_series = _has_attribute(source, *_SERIES_ATTRIBUTES)
    return _is_table(source) or (is_series and not _contains_paths(source))


class FrameBackend(RecordBackend):
    """Reads each cell of one column of in-memory data as a document."""

    def __init__(self, data: Any, column: str | None, label_column: str | None) -> None:
        super().__init__(column if _is_table(data) else "text", label_column)
        self._data = data

    def read_rows(self, source: str) -> Generator[dict[str, Any]]:
        for row in _iter_rows(self._data):
            yield {str(name): _convert_cell(cell) for name, cell in row.items()}


def iter_arrow_rows(batches: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """Yield the rows of Arrow record batches."""
    for batch in batches:
        for start in range(0, batch.num_rows, ARROW_BATCH_SIZE):
            columns = map(_convert_arrow_array, batch.slice(start, ARROW_BATCH_SIZE).columns)
            for cells in zip(*columns, strict=True):
                yield dict(zip(batch.schema.names, cells, strict=True))


def _convert_arrow_array(array: Any) -> list[Any]:
    """Convert an array to Python values, or to strings where `datetime` cannot represent them."""
    with suppress(ValueError, OverflowError):  # nanoseconds, or a year after 9999
        return list(array.to_pylist())
    if hasattr(array, "field"):  # a struct
        names = [field.name for field in array.type]
        rows = zip(*map(_convert_arrow_array, array.flatten()), strict=True)
        return [dict(zip(names, row, strict=True)) for row in rows]
    if hasattr(array, "offsets"):  # a list
        return [_convert_arrow_array(cell.values) if cell.is_valid else None for cell in array]
    return list(array.cast("string").to_pylist())


def _is_table(data: object) -> bool:
    return isinstance(data, Mapping) or _has_attribute(data, *_TABLE_ATTRIBUTES)


def _has_attribute(data: object, *names: str) -> bool:
    # hasattr(data, name) would also match the columns of a data frame.
    return any(hasattr(type(data), name) or name in getattr(data, "__dict__", ()) for name in names)


def _contains_paths(series: Any) -> bool:
    head = list(islice(series, 5))
    return bool(head) and all(isinstance(i, str | os.PathLike) and is_rereadable(i) for i in head)


def _iter_rows(data: Any) -> Iterable[Mapping[Any, Any]]:
    if not _is_table(data):
        return ({"text": cell} for cell in data)
    if isinstance(data, Mapping):
        return _transpose_columns(data)
    if _has_attribute(data, "itertuples"):  # pandas
        names, rows = list(data.columns), data.itertuples(index=False, name=None)
        return (dict(zip(names, cells, strict=True)) for cells in rows)
    if _has_attribute(data, "collect_schema"):  # polars
        return map(dict, data.lazy().collect().iter_rows(named=True))
    if _has_attribute(data, "to_batches"):  # an Arrow Table, Dataset or Scanner
        return iter_arrow_rows(data.to_batches())
    if _has_attribute(data, "read_next_batch"):  # an Arrow RecordBatchReader
        return iter_arrow_rows(data)
    if _has_attribute(data, "to_pylist"):  # an Arrow RecordBatch
        return iter_arrow_rows([data])
    return map(dict, data)  # a Hugging Face dataset


def _transpose_columns(data: Mapping[Any, Any]) -> Iterator[dict[Any, Any]]:
    """Convert a dict of equal-length lists, such as a slice of a dataset, to rows."""
    lengths = {len(cells) if isinstance(cells, list) else None for cells in data.values()}
    if len(lengths) != 1 or None in lengths:
        raise NewslmError(
            f"the source is a mapping with the keys {', '.join(map(str, islice(data, 10)))}; "
            "pass one split or column of it, or pass its values to Corpus.from_texts"
        )
    return (dict(zip(data, cells, strict=True)) for cells in zip(*data.values(), strict=True))


def _convert_cell(cell: Any) -> Any:
    """Convert scalars, arrays, tuples and series to built-in types, and pandas' NA to None."""
    if isinstance(cell, str):
        return cell
    if type(cell).__name__ in ("NAType", "NaTType"):
        return None
    for method in ("as_py", "tolist", "to_list"):
        if hasattr(cell, method):
            cell = getattr(cell, method)()
    return [_convert_cell(item) for item in cell] if isinstance(cell, list | tuple) else cell
