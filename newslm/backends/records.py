"""The base class of backends whose records have named fields."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import batched, chain, islice
from typing import Any, NamedTuple

from newslm.backends.cells import Cell, Value, iter_cells, parse_cell
from newslm.backends.columns import ColumnSampler, format_names, matches_suffix, normalize_name
from newslm.backends.headers import FillerRow
from newslm.backends.labels import MissingLabelColumnError, find_labels, parse_label
from newslm.backends.layouts import Wrapper, iter_wrapped_records
from newslm.backends.nested import NestedLists, iter_strings
from newslm.backends.streams import is_rereadable
from newslm.plugins import Document
from newslm.utils.errors import NewslmError
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

_SAMPLE_ROWS, _SAMPLE_FILES = 1000, 100
_MAX_SEARCH_ROWS = 100_000  # `column` and `label_column` must occur within this many rows


class TextRecord(NamedTuple):
    """One row, object or line: its unmodified fields, its text (None if missing) and its label."""

    fields: dict[str, Any]
    text: Value | None
    label: str | None = None


@dataclass
class RecordBackend:
    """Reads each value of one column as a document. A subclass implements `read_rows`."""

    column: str | None = None
    label_column: str | None = None

    def __post_init__(self) -> None:
        self._sampler = ColumnSampler()
        self._has_warned = False

    def read_rows(self, source: str) -> Generator[Any]:
        """Yield each row of `source`, as a dict of its fields or as a bare value."""
        raise NotImplementedError

    def read_required_fields(self, source: str) -> Generator[Any]:
        """Yield rows with at least `column` and `label_column`, for formats that can skip more."""
        yield from self.read_rows(source)

    def survey(self, sources: Sequence[str]) -> None:
        """Sample `sources` before they are read, to infer one text column for all of them."""
        for source in filter(is_rereadable, sources[:: max(1, len(sources) // _SAMPLE_FILES)]):
            # An error is raised again when the file is read.
            with suppress(NewslmError), closing(self.read_required_fields(source)) as rows:
                self._sampler.add_sample(self._sample_rows(rows)[1])

    def read(self, source: str) -> Iterator[Document]:
        """Yield the documents of `source`."""
        return (document for document, _ in self.read_labeled_documents(source))

    def read_labeled_documents(self, source: str) -> Generator[tuple[Document, str | None]]:
        """Yield each document of `source` with its label."""
        with closing(self.read_required_fields(source)) as rows:
            lists, missing_count = NestedLists(source), 0
            for batch in batched(self.select_records(rows, source), _SAMPLE_ROWS):
                missing_count += sum(record.text is None for record in batch)
                lists.infer_format([r.text for r in batch if isinstance(r.text, list)])
                if lists.format and not any(record.fields for record in batch):
                    # Bare sentences form one document, as in a pickle.
                    documents = lists.convert_items([r.text for r in batch if r.text])
                    yield from ((document, None) for document in documents)
                    continue
                for _, text, label in batch:
                    if text:
                        yield (
                            text if isinstance(text, str) else lists.convert_items([text])[0],
                            label,
                        )
        lists.log_skipped()
        if missing_count:
            self._log_first_warning(
                f"{source}: skipped {missing_count} rows that lack the text column"
            )

    def select_records(self, rows: Iterable[Any], source: str) -> Iterator[TextRecord]:
        """Yield a record for each row, or for each of its texts if `column` matches several."""
        head, sample = self._sample_rows(rows := iter(rows))
        if not sample:
            return
        if not all(normalize_name(name) in self._sampler.stats for name in sample):
            self._sampler.add_sample(sample)
        names = self._sampler.complete_schema(sample)
        column, is_text = self._resolve_column(names, source)
        for row in chain(head, rows):
            fields = row if isinstance(row, dict) else {}
            label = fields.get(self.label_column) if self.label_column else ""
            if type(row) is FillerRow:
                yield TextRecord(row, "")
            elif type(fields.get(column)) is str and type(label) is str:  # a flat record
                yield TextRecord(fields, parse_cell(fields[column]), parse_label(label))
            else:
                items = list(iter_wrapped_records(row, is_text)) if type(row) is Wrapper else []
                for record, cells in items if len(items) > 1 else [(fields, list(iter_cells(row)))]:
                    yield from self._create_records(record, cells, is_text)

    def _create_records(
        self, fields: dict[str, Any], cells: list[Cell], is_text: Callable[[str], bool]
    ) -> Iterator[TextRecord]:
        texts = [cell for cell in cells if is_text(cell.name)] or [Cell("", None, fields)]
        labels = find_labels(texts, cells, self.label_column) if self.label_column else None
        for index, cell in enumerate(texts):
            merged = fields if len(texts) == 1 else fields | cell.parent | fields
            yield TextRecord(merged, parse_cell(cell.value), labels[index] if labels else None)

    def _sample_rows(self, rows: Iterator[Any]) -> tuple[list[Any], dict[str, list[str]]]:
        """Return the first rows, and their values by column. Stop once `column` is found."""
        head, sample = [], defaultdict(list)
        missing = inexact = set(filter(None, (self.column, self.label_column)))
        for row in islice(rows, _MAX_SEARCH_ROWS):
            head.append(row)
            for name, value, _ in iter_cells(row):
                if name not in sample:
                    missing = {column for column in missing if not matches_suffix(name, column)}
                    inexact = inexact - {name}
                sample[name].append("".join(iter_strings(parse_cell(value) or "")))
            if not missing and (len(head) >= _SAMPLE_ROWS or (self.column and not inexact)):
                break
        return head, sample

    def _resolve_column(self, names: list[str], source: str) -> tuple[Any, Callable[[str], bool]]:
        """Return the text column's full name, if it has only one, and a predicate on cell names."""
        column, label_column = self.column, self.label_column
        expected = f"is not in {source}; expected one of {format_names(names)}"
        if label_column and not any(matches_suffix(name, label_column) for name in names):
            raise MissingLabelColumnError(f"label_column={label_column!r} {expected}")
        if not column:
            others = [n for n in names if not (label_column and matches_suffix(n, label_column))]
            if (column := self._sampler.infer_text_column(others, source)) is None:
                return None, lambda name: False
        elif not (matches := [name for name in names if matches_suffix(name, column)]):
            raise NewslmError(f"column={column!r} {expected}")
        elif not (exact := [n for n in matches if normalize_name(n) == normalize_name(column)]):
            return None, lambda name: matches_suffix(name, self.column or "")
        elif nested := [name for name in matches if name not in exact]:
            self._log_first_warning(f"{source}: column={column!r} excludes {format_names(nested)}")
        return column, lambda name: normalize_name(name) == normalize_name(column)

    def _log_first_warning(self, message: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning("%s", message)
