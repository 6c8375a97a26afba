"""The backend for Parquet files, which requires the `parquet` extra."""

from collections.abc import Generator
from typing import Any

from newslm.backends.columns import normalize_name
from newslm.backends.frames import ARROW_BATCH_SIZE, iter_arrow_rows
from newslm.backends.records import RecordBackend
from newslm.backends.streams import open_bytes
from newslm.plugins import hookimpl
from newslm.utils.errors import NewslmError
from newslm.utils.extras import import_extra


class ParquetBackend(RecordBackend):
    """Reads each cell of one column as a document."""

    suffixes = (".parquet",)

    def read_rows(self, source: str) -> Generator[dict[str, Any]]:
        return _read_columns(source, set())

    def read_required_fields(self, source: str) -> Generator[dict[str, Any]]:
        names = (self.column, self.label_column) if self.column else ()
        return _read_columns(source, {normalize_name(name) for name in names if name})


def _read_columns(source: str, names: set[str]) -> Generator[dict[str, Any]]:
    """Read only `names` if they are all top-level columns, and otherwise every column."""
    arrow = import_extra("pyarrow", "parquet", source)
    parquet = import_extra("pyarrow.parquet", "parquet", source)
    with open_bytes(source) as stream:
        try:
            file = parquet.ParquetFile(stream, pre_buffer=False)
            columns = [name for name in file.schema_arrow.names if normalize_name(name) in names]
            selection = columns if names and len(columns) >= len(names) else None
            batches = file.iter_batches(ARROW_BATCH_SIZE, columns=selection, use_threads=False)
            yield from iter_arrow_rows(batches)
        except (arrow.ArrowException, OSError) as error:
            raise NewslmError(
                f"cannot read {source} as Parquet ({error}); copy it again"
            ) from error


@hookimpl
def newslm_backends() -> dict[str, type[ParquetBackend]]:
    return {"parquet": ParquetBackend}
