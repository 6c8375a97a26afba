"""The `banned` option."""

from collections import defaultdict

from newslm.generation.constraints.base import Constraint
from newslm.generation.hypotheses import HypothesisBatch
from newslm.utils.arrays import Mask


class BannedPhrases(Constraint):
    """Matches phrases in the text, because different token sequences can have the same text."""

    option = "banned"

    def build_tables(self) -> None:
        phrases = [*filter(None, map(self.table.normalize_text, self.config.banned))]
        texts = self.table.normalized_texts
        self._max_chars = max(map(len, phrases), default=0)
        self._containing_ids = [i for i, text in enumerate(texts) for p in phrases if p in text]
        # For each proper prefix of a phrase, the tokens that start with the rest of the phrase.
        self._completing_ids: dict[str, list[int]] = defaultdict(list)
        for phrase in phrases:
            for offset in range(1, len(phrase)):
                token_ids = self.table.find_ids_with_prefix(phrase[offset:])
                self._completing_ids[phrase[:offset]] += token_ids

    def mask_tokens(self, hypotheses: HypothesisBatch, mask: Mask) -> None:
        mask[:, self._containing_ids] = True
        for row, partial_word in enumerate(hypotheses.partial_word):
            text = "".join(hypotheses.get_last_words(row, self._max_chars)) + partial_word
            suffix = self.table.normalize_text(text)[-self._max_chars :]
            for offset in range(len(suffix)):
                if token_ids := self._completing_ids.get(suffix[offset:]):
                    mask[row, token_ids] = True
