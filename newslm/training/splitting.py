"""Splitting a job's corpus into training and validation text.

A resumed run repeats the split, so changing a constant here invalidates existing checkpoints.
"""

import numpy as np

from newslm.data import Corpus
from newslm.model.fingerprints import Fingerprints
from newslm.utils.errors import NewslmError
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

MIN_SENTENCES = 10
DEFAULT_VALID_FRACTION, MAX_VALID_MORPHEMES = 0.05, 50_000
# Fine-tuning gains are small, so a small corpus needs a larger validation fraction to detect them.
MAX_FINE_TUNING_FRACTION, MIN_FINE_TUNING_MORPHEMES = 0.25, 2000
# Less overlap than this is normal: stock sentences recur, and fingerprints have false positives.
MAX_NORMAL_OVERLAP = 0.05


def prepare_corpus(corpus: Corpus, *, deduplicate: bool) -> Corpus:
    """Remove duplicate sentences from raw text, and check that `MIN_SENTENCES` remain."""
    sentence_count = len(corpus)
    if deduplicate and not corpus.ready:
        corpus = corpus.deduplicated()
    logger.info(
        f"read {sentence_count:,} sentences and dropped {sentence_count - len(corpus):,} "
        f"duplicates; {len(corpus.codes):,} morphemes remain"
    )
    if len(corpus) < MIN_SENTENCES:
        raise NewslmError(
            f"the corpus is too small: it has {len(corpus)} distinct sentences; training requires "
            f"{MIN_SENTENCES}, and readable samples require thousands; add more text"
        )
    return corpus


def split_corpus(corpus: Corpus, fraction: float | None, seed: int) -> tuple[Corpus, Corpus | None]:
    """Return the training and validation parts. With `fraction=0` the latter is None."""
    if fraction == 0:
        return corpus, None
    return corpus.split(fraction or _get_default_fraction(corpus), seed)


def split_for_fine_tuning(
    corpus: Corpus, valid: Corpus | None, fraction: float | None, seed: int, base: Fingerprints
) -> tuple[Corpus, Corpus | None]:
    """As `split_corpus`, but the validation part has no sentence that matches `base`.

    The user's `valid` is used if any of its sentences remain.
    """
    if valid and (unseen := _select_unseen(valid, base)):
        if (1 - MAX_NORMAL_OVERLAP) * len(valid) > len(unseen):
            logger.warning(
                f"excluding {len(valid) - len(unseen):,} of the {len(valid):,} validation "
                "sentences: they match the init_from model's training text"
            )
        return corpus, unseen
    if valid:
        logger.warning("ignoring valid: all of it matches the init_from model's training text")
    if fraction == 0:
        return corpus, None
    unseen = _select_unseen(corpus, base)
    if len(np.unique(unseen.fingerprints())) < 2:
        logger.warning(
            "the init_from model was trained on this text already, so none can be held out and "
            "overfitting cannot be detected; pass other text as valid"
        )
        return corpus, None
    min_fraction = min(MAX_FINE_TUNING_FRACTION, MIN_FINE_TUNING_MORPHEMES / len(corpus.codes))
    corpus_fraction = fraction or max(_get_default_fraction(corpus), min_fraction)
    unseen_fraction = corpus_fraction * len(corpus) / len(unseen)
    _, held_out = unseen.split(min(unseen_fraction, max(0.5, fraction or 0)), seed)
    return corpus.without(held_out), held_out


def check_overlap(corpus: Corpus, valid: Corpus) -> float:
    """Return the fraction of `valid` that is also in `corpus`, with a warning if it is high."""
    overlap = float(np.isin(valid.fingerprints(), corpus.fingerprints()).mean())
    if overlap > MAX_NORMAL_OVERLAP:
        logger.warning(f"{overlap:.0%} of the validation sentences are in the training text too")
    return overlap


def _select_unseen(corpus: Corpus, base: Fingerprints) -> Corpus:
    if not len(base):
        logger.warning(
            "the init_from model has no fingerprints, so the validation text may include "
            "sentences that it was trained on"
        )
    return corpus.select(~base.contains(corpus.fingerprints()))


def _get_default_fraction(corpus: Corpus) -> float:
    return min(DEFAULT_VALID_FRACTION, MAX_VALID_MORPHEMES / len(corpus.codes))
