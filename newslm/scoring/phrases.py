"""Detection of phrase lists, such as bunsetsu, that are passed as lists of morphemes.

Taken as a morpheme, a phrase would be encoded by character fallback, and its score would be
several times too low.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate

from newslm.data import Vocabulary
from newslm.data.inputs import Text, concatenate_morphemes
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

# The last character of a bunsetsu is hiragana (a particle or an inflection) or punctuation.
_PHRASE_END = re.compile(r"[ぁ-ん、。，．,.!?！？」』)）]\Z")
# `UnigramTokenizer` also splits rare morphemes, so require a particle or an auxiliary verb.
_STRICT_PHRASE_END = re.compile(
    r"(?:[はがをにでとのもへやただて、。]|から|まで|より|[でま]す|[すいあ]る|ない)\Z"
)
_STRICT_MIN_LENGTH = 6  # characters in all phrases; shorter evidence may be one rare morpheme
_MIN_PHRASE_FRACTION = 1 / 3  # of the characters; a few compounds come from another dictionary


def join_phrase_lists(vocab: Vocabulary, texts: Iterable[Text]) -> Iterator[Text]:
    """Yield `texts`, with each list of phrases joined into a string. Logs one warning at most."""
    has_warned = False
    for text in texts:
        if not isinstance(text, str):
            joined, spans = concatenate_morphemes(text)
            text = [item for item, _, _ in spans]
            if phrases := _find_phrases(vocab, text):
                if not has_warned:
                    logger.warning(
                        "%.40r is a phrase, not a morpheme, so its list is joined and tokenized; "
                        "pass a string, and use Score.get_region_surprisals for each phrase",
                        phrases[0],
                    )
                has_warned, text = True, joined
        yield text


def _find_phrases(vocab: Vocabulary, items: list[str]) -> list[str]:
    """Return the items that consist of several morphemes, if they are a large part of the text."""
    is_strict = vocab.tokenizer_config.ready
    pattern = _STRICT_PHRASE_END if is_strict else _PHRASE_END
    offsets = list(accumulate(map(len, items), initial=0))
    min_length = max(offsets[-1] * _MIN_PHRASE_FRACTION, _STRICT_MIN_LENGTH if is_strict else 1)
    suspects = [i for i, item in enumerate(items) if item not in vocab and pattern.search(item)]
    if sum(len(items[i]) for i in suspects) < min_length:
        return []
    boundaries = {start for _, start, _ in vocab.get_spans("".join(items))}
    phrases = [
        items[i]
        for i in suspects
        if not boundaries.isdisjoint(range(offsets[i] + 1, offsets[i + 1]))
    ]
    return phrases if sum(map(len, phrases)) >= min_length else []
