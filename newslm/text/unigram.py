"""Tokenizing raw text with word frequencies alone, for a model whose tokenizer is unknown."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache

from newslm.plugins.wakati import LATIN
from newslm.text.normalization import normalize, normalize_with_offsets
from newslm.text.tokenization import Span

# An unknown word is a run of one script. The values are costs per character in nats, roughly the
# log of the script's size. A character of any other script is an unknown word by itself.
_SCRIPT_COSTS = {f"[{LATIN}]": 3.0, "[0-9]": 2.3, "[ァ-ヺー]": 3.0, "[一-鿿々]": 8.5}
_OTHER_SCRIPT = None, 8.5
_MAX_WORD_LENGTH = 100  # the search time is quadratic in this length


class UnigramTokenizer:
    """Finds the most probable segmentation of a text under a unigram model of `counts`."""

    def __init__(self, counts: Mapping[str, int], revision: int) -> None:
        self._counts, self._revision = counts, revision
        keys = {word: _to_lookup_key(normalize(word, revision=revision)).strip() for word in counts}
        numbers = {key for key in keys.values() if key.isascii() and key.isdigit()}
        self.fold_digits = numbers == {"0"}
        # A tokenizer that kept numbers whole would not have split 2031 into 20 and 31.
        keeps_numbers = any(len(word) > 1 and word in counts for word in numbers)
        self._unsplittable = re.compile(f"[{LATIN}]{{2,}}" + "|[0-9]{2,}" * keeps_numbers)
        self._log_total = math.log(sum(counts.values()) + 1)
        # Maps a key to its most frequent word and that word's cost, and a key's prefix to None.
        self._entries: dict[str, tuple[str, float] | None] = {}
        for word in sorted(counts, key=counts.__getitem__):
            key = keys[word]
            if self.fold_digits:
                key = normalize(key, fold_digits=True, revision=revision)
            if 0 < len(key) <= _MAX_WORD_LENGTH:
                for end in range(1, len(key)):
                    self._entries.setdefault(key[:end], None)
                self._entries[key] = word, self._log_total - math.log(max(counts[word], 1))

    def get_spans(self, text: str) -> list[Span]:
        """Return the morphemes of `text` as the vocabulary writes them, with their offsets."""
        normalized, offsets = normalize_with_offsets(
            text, fold_digits=self.fold_digits, revision=self._revision
        )
        spans = []
        for word, start, end in self._find_best_path(_to_lookup_key(normalized)):
            original = text[offsets[start] : offsets[end]]
            morpheme = original if original in self._counts else word or normalized[start:end]
            spans.append((morpheme, offsets[start], offsets[end]))
        return spans

    def tokenize(self, text: str) -> list[str]:
        """Return the morphemes of `text` as the vocabulary writes them."""
        return [morpheme for morpheme, _, _ in self.get_spans(text)]

    def _find_best_path(self, text: str) -> list[Span]:
        """Return the Viterbi path, with "" for each unknown word."""
        length, entries = len(text), self._entries
        runs = self._unsplittable.finditer(text)
        forbidden_starts = {i for run in runs for i in range(run.start() + 1, run.end())}
        # By end offset: the cost of the best path, and its last word with that word's start.
        costs = [0.0] + [math.inf] * length
        backpointers = [("", 0)] * (length + 1)
        # The best path that ends inside an unknown word.
        unknown_cost, unknown_start, unknown_script = math.inf, 0, None
        for start, character in enumerate(text):
            prefix_cost = math.inf if start in forbidden_starts else costs[start]
            script, character_cost = _get_script(character)
            restart_cost = prefix_cost + self._log_total
            if script is None or script != unknown_script or restart_cost < unknown_cost:
                unknown_cost, unknown_start, unknown_script = restart_cost, start, script
            unknown_cost += character_cost
            end = start + 1
            if character == " ":
                costs[end], backpointers[end] = prefix_cost, (" ", start)
            elif unknown_cost < costs[end]:
                costs[end], backpointers[end] = unknown_cost, ("", unknown_start)
            while end <= length and (key := text[start:end]) in entries:
                if entry := entries[key]:
                    word, cost = entry
                    if text[start - 1 : start] in " " and text[end : end + 1] in " ":
                        cost = 0  # spaces around a known word mark explicit boundaries
                    if prefix_cost + cost < costs[end]:
                        costs[end], backpointers[end] = prefix_cost + cost, (word, start)
                end += 1
        return _backtrack_path(backpointers)


def _backtrack_path(backpointers: list[tuple[str, int]]) -> list[Span]:
    path, end = [], len(backpointers) - 1
    while end:
        word, start = backpointers[end]
        if word != " ":
            path.append((word, start, end))
        end = start
    return path[::-1]


@lru_cache(2**14)
def _get_script(character: str) -> tuple[str | None, float]:
    """Return the pattern and the cost per character of the script of `character`."""
    matches = (item for item in _SCRIPT_COSTS.items() if re.match(item[0], character))
    return next(matches, _OTHER_SCRIPT)


def _to_lookup_key(text: str) -> str:
    # NFKC-normalized corpora have a tilde where `normalize` keeps the wave dash.
    return text.replace("\n", " ").replace("~", "〜")
