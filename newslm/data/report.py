"""Corpus statistics, for inspection before training."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from newslm.data.corpus import Corpus
from newslm.data.vocabulary import Vocabulary
from newslm.utils.errors import NewslmError

RECOMMENDED_MORPHEMES = 1_000_000
"""The approximate size of deduplicated general news required for fluent generation. A narrow
domain requires less."""


@dataclass(frozen=True)
class CorpusStats:
    """Counts over a whole corpus. Lengths are in morphemes per sentence."""

    documents: int
    sentences: int
    duplicates: int
    """The number of sentences identical to an earlier one."""
    morphemes: int
    distinct_words: int
    vocabulary: int
    """The vocabulary size for a 95% training split, or 0 if the corpus is too small to split."""
    mean_length: float
    median_length: float
    max_length: int
    unknown_rate: float | None
    """The fraction of held-out morphemes that are unknown even with character fallback."""
    too_little_text: bool
    labels: dict[str, int]
    """The number of sentences for each label."""

    def __str__(self) -> str:
        unknown = "too little text to estimate"
        if self.unknown_rate is not None:
            unknown = f"{self.unknown_rate:.1%} of held-out morphemes"
        verdict = "enough text to train on; more still makes sentences more sensible"
        if self.too_little_text:
            verdict = (
                f"too little text for good sentences: general news requires "
                f"about {RECOMMENDED_MORPHEMES:,} deduplicated morphemes, and a narrow subject "
                "fewer; a base model (--init-from) mainly improves scores"
            )
        rows = {
            "documents": f"{self.documents:,}",
            "sentences": f"{self.sentences:,}",
            "duplicates": f"{self.duplicates:,} sentences repeat an earlier one",
            "morphemes": f"{self.morphemes:,}",
            "vocabulary": f"{self.vocabulary:,} ids, from {self.distinct_words:,} distinct words",
            "length": f"mean {self.mean_length:.1f}, median {self.median_length:g}, "
            f"longest {self.max_length:,} morphemes",
            "unknown": unknown,
            "labels": ", ".join(f"{name} ({count:,})" for name, count in self.labels.items()),
            "verdict": verdict,
        }
        return "\n".join(f"{name:<12}{value}" for name, value in rows.items() if value)


def stats(corpus: Iterable[Sequence[str]]) -> CorpusStats:
    """Compute statistics of `corpus` and of the vocabulary that default training would build."""
    corpus = Corpus.of(corpus)
    distinct = corpus.deduplicated()
    lengths = np.diff(corpus.offsets) if len(corpus) else np.zeros(1)
    try:
        train, valid = (corpus if corpus.ready else distinct).split(0.05)
        vocab = Vocabulary.build(train)
        unknown = [not vocab.knows(word) for word in valid.words]
        size, unknown_rate = len(vocab), float(np.average(unknown, weights=valid.counts()))
    except (NewslmError, ZeroDivisionError):  # too small to split, or without words
        size, unknown_rate = 0, None
    label_counts = np.bincount(corpus.label_ids, minlength=1 + len(corpus.labels))
    return CorpusStats(
        documents=corpus.num_documents,
        sentences=len(corpus),
        duplicates=len(corpus) - len(distinct),
        morphemes=len(corpus.codes),
        distinct_words=len(corpus.words),
        vocabulary=size,
        mean_length=float(lengths.mean()),
        median_length=float(np.median(lengths)),
        max_length=int(lengths.max()),
        unknown_rate=unknown_rate,
        too_little_text=len(distinct.codes) < RECOMMENDED_MORPHEMES,
        labels=dict(zip(corpus.labels, label_counts[1:].tolist(), strict=True)),
    )
