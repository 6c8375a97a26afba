"""Definitions shared by the cleaning rules."""

import re
from collections import Counter

DOCUMENT_BREAK = "\uffff"
"""The separator that a rule inserts between two documents of one file."""


class RemovalCounter(Counter[str]):
    """The number of removed items, by the category name that the cleaning report shows."""

    def replace_matches(
        self, category: str, pattern: re.Pattern[str], replacement: str, text: str
    ) -> str:
        """Replace each match of `pattern` in `text`, and count the matches under `category`."""
        text, count = pattern.subn(replacement, text)
        self.add_count(category, count)
        return text

    def add_count(self, category: str, count: int) -> None:
        """Add `count` to `category`, without creating an entry for zero."""
        if count:
            self[category] += count
