"""The version of the text processing rules. A model keeps the revision that it was trained with.

1. Spaces are dropped.
2. Spaces inside a sentence are morphemes, and a period can end a sentence after kanji or katakana.
3. Radicals become kanji, variation selectors are removed, a period can end a sentence after a
   Latin word or a number, and a terminator inside a name does not end a sentence.
"""

REVISION = 3
"""The revision for new corpora and models."""
