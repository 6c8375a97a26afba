"""Applying the cleaning rules in order, and reporting what they removed."""

from newslm.text.cleaning.aozora import AozoraRule
from newslm.text.cleaning.html import strip_html
from newslm.text.cleaning.lines import drop_lines_without_prose, join_quotations
from newslm.text.cleaning.rules import DOCUMENT_BREAK, RemovalCounter
from newslm.text.cleaning.web import strip_mentions, strip_urls, strip_wikiextractor
from newslm.text.cleaning.wrapping import unwrap_lines


class Cleaner:
    """Cleans a sequence of documents, and counts the removed items in `removed`."""

    def __init__(self) -> None:
        self.removed = RemovalCounter()
        self._aozora_rule = AozoraRule()
        self._rules = (
            strip_wikiextractor,
            self._aozora_rule.strip_markup,
            drop_lines_without_prose,
            unwrap_lines,  # precedes strip_urls, because URLs count toward the line width
            strip_html,
            strip_urls,
            strip_mentions,
            join_quotations,
        )

    def clean(self, text: str, *, continued: bool = False) -> list[str]:
        """Return the prose of each document in `text`.

        With `continued`, `text` is the next part of the document of the previous call.
        """
        if not continued:
            self._aozora_rule.is_active = False
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        text = text.replace("\ufeff", "")  # concatenated files contain byte-order marks
        for apply_rule in self._rules:
            text = apply_rule(text, self.removed)
        return text.split(DOCUMENT_BREAK)

    def format_report(self) -> str | None:
        """Return a one-line summary of `removed`, or None if it is empty."""
        counts = ", ".join(f"{name} ({count:,})" for name, count in self.removed.most_common())
        if not counts:
            return None
        return f"cleaning removed {counts}; clean=False (--no-clean) keeps everything"
