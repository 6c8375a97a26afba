"""Label names and ids. `labels[i]` has the id `i + 1`, and 0 is the corpus as a whole."""

from collections.abc import Iterable, Iterator

import numpy as np

from newslm.data import Corpus, Vocabulary
from newslm.utils.arrays import Floats, Ints
from newslm.utils.errors import NewslmError

# Added to the observed and the expected count, so that a rare token's ratio stays near 1.
PSEUDOCOUNT = 1.0
# Below 1, because a token's context already explains part of its ratio.
RATIO_EXPONENT = 0.8


def validate_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Return `labels` as a tuple, if they are distinct non-empty strings."""
    if isinstance(labels, Iterable) and not isinstance(labels, str):
        names = tuple(labels)
        if all(isinstance(name, str) and name for name in names) and len(set(names)) == len(names):
            return names
    raise NewslmError(
        f"invalid labels={labels!r:.60}; expected distinct non-empty strings, such as corpus.labels"
    )


def get_label_id(labels: tuple[str, ...], label: str | None) -> int:
    if label is None:
        return 0
    if not labels:
        raise NewslmError(
            f"unknown label={label!r:.60}: the model has no labels; "
            "omit label, or train with label_column or label_from_directory"
        )
    if label not in labels:
        known = ", ".join(map(repr, labels))
        raise NewslmError(f"unknown label={label!r:.60}; expected one of {known}")
    return labels.index(label) + 1


def map_label_ids(labels: tuple[str, ...], corpus: Corpus) -> Ints:
    """Return the id in `labels` of each sentence's label. With no `labels`, every id is 0."""
    id_map = np.zeros(len(corpus.labels) + 1, np.int64)
    if labels:
        for corpus_id in np.setdiff1d(corpus.label_ids, 0):
            id_map[corpus_id] = get_label_id(labels, corpus.labels[corpus_id - 1])
    return id_map[corpus.label_ids]


def count_documents(labels: tuple[str, ...], corpus: Corpus) -> list[int]:
    """Return the number of documents in `corpus` for each of `labels`."""
    first_sentences = np.unique(corpus.document_ids, return_index=True)[1]
    label_ids = map_label_ids(labels, corpus)[first_sentences]
    return np.bincount(label_ids, minlength=len(labels) + 1)[1:].tolist()


def estimate_token_ratios(
    labels: tuple[str, ...], corpus: Corpus, vocab: Vocabulary
) -> Iterator[Floats]:
    """Yield, for each of `labels`, each token's frequency under it relative to all of `corpus`."""
    ids, offsets = vocab.encode_corpus(corpus)
    label_ids = np.repeat(map_label_ids(labels, corpus).astype(np.int32), np.diff(offsets))
    frequencies = np.bincount(ids, minlength=len(vocab)) / max(1, len(ids))
    for label_id in range(1, len(labels) + 1):
        observed = np.bincount(ids[label_ids == label_id], minlength=len(vocab))
        expected = observed.sum() * frequencies
        yield ((observed + PSEUDOCOUNT) / (expected + PSEUDOCOUNT)) ** RATIO_EXPONENT
