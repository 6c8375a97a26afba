"""The backend for saved web pages, which requires the `html` extra."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from newslm.backends.decoding import read_text
from newslm.plugins import hookimpl
from newslm.utils.extras import import_extra
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

# Below this many characters, trafilatura falls back to the whole page, including its navigation.
# The default of 250 is a short English paragraph, but a complete Japanese news item.
_MIN_ARTICLE_CHARS = 40
_BLOCK_TAGS = frozenset({"p", "head", "item", "quote", "lb", "cell", "div", "list"})
_PRUNED_ELEMENTS = ["//rt", "//rp", "//pre[code]", "//nav"]
# trafilatura converts a newline to a space, but browsers drop it between Japanese characters.
_JAPANESE_LINE_BREAK = re.compile(r"(?<=[、-鿿！-｠])[ \t]*+\n[ \t\n]*+(?=[　-鿿！-｠])")
_LONG_WHITESPACE = re.compile(r"\s{64,}")  # extraction takes quadratic time on it


@dataclass
class HtmlBackend:
    """Reads the article of a page as one document, without navigation or comments."""

    suffixes = (".html", ".htm", ".xhtml", ".shtml")

    encoding: str | None = None

    def read(self, source: str) -> Iterator[str]:
        trafilatura = import_extra("trafilatura", "html", source)
        options = trafilatura.settings.Extractor(comments=False)
        options.min_extracted_size = _MIN_ARTICLE_CHARS
        page = _JAPANESE_LINE_BREAK.sub(_replace_line_break, read_text(source, self.encoding))
        page = _LONG_WHITESPACE.sub(" ", page)
        article = trafilatura.bare_extraction(page, options=options, prune_xpath=_PRUNED_ELEMENTS)
        if article is None:
            logger.warning("skipped %s: no article was found in it", source)
        else:
            lines = "".join(_iter_text(article.body)).split("\n")
            yield "\n".join(filter(None, map(str.strip, lines)))


def _replace_line_break(match: re.Match[str]) -> str:
    """Keep a blank line or an indent as a break, because news sites preserve them with CSS."""
    is_paragraph = match[0].count("\n") > 1 or match.string[match.end()] == "\u3000"
    return "<br>" if is_paragraph else ""


def _iter_text(element: Any) -> Iterator[str]:
    """Yield the text of an extracted element, with a newline around each block."""
    separator = "\n" if element.tag in _BLOCK_TAGS else ""
    yield separator + (element.text or "").replace("\n", " ")
    for child in element:
        yield from _iter_text(child)
    yield separator + (element.tail or "").replace("\n", " ")


@hookimpl
def newslm_backends() -> dict[str, type[HtmlBackend]]:
    return {"html": HtmlBackend}
