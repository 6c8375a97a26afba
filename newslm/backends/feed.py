"""The backend for RSS and Atom feeds."""

import io
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from newslm.backends.decoding import read_text
from newslm.backends.records import RecordBackend
from newslm.plugins import hookimpl
from newslm.utils.errors import NewslmError
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

# The text is decoded already, so this overrides the encoding in the XML declaration.
_HEADERS = {"content-type": "application/xml; charset=utf-8"}


@dataclass
class FeedBackend(RecordBackend):
    """Reads one field of each entry as a document. HTML in a field is left to the cleaner."""

    suffixes = (".rss", ".atom", ".rdf")

    column: str | None = "content"
    encoding: str | None = None

    def read_rows(self, source: str) -> Generator[dict[str, str]]:
        import feedparser

        # feedparser would treat a str as a path or a URL.
        stream = io.BytesIO(read_text(source, self.encoding).lstrip().encode())
        feed = feedparser.parse(
            stream, response_headers=_HEADERS, sanitize_html=False, resolve_relative_uris=False
        )
        if not feed.get("version"):
            raise NewslmError(f"{source} is not an RSS or Atom feed; select another backend")
        if feed.bozo:
            logger.warning(
                "%s is malformed, so entries may be missing: %s", source, feed.bozo_exception
            )
        yield from map(_convert_entry, feed.entries)


def _convert_entry(entry: Any) -> dict[str, str]:
    description = entry.get("summary", "")
    return {
        "id": entry.get("id", ""),
        "title": entry.get("title", ""),
        "description": description,
        "content": next((item.value for item in entry.get("content", ())), "") or description,
        "link": entry.get("link", ""),
        "published": entry.get("published") or dict.get(entry, "updated", ""),
        "author": entry.get("author", ""),
        "category": next((tag.term for tag in entry.get("tags", ()) if tag.term), ""),
    }


@hookimpl
def newslm_backends() -> dict[str, type[FeedBackend]]:
    return {"feed": FeedBackend}
