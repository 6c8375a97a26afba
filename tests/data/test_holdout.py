from itertools import pairwise

import pytest

from newslm import Corpus, NewslmError


def create_numbered_corpus(documents, lines, sentences):
    """Return a corpus whose sentences encode their document, line and sentence indices."""
    texts = [
        "\n".join("".join(f"{d}-{n}-{s}。" for s in range(sentences)) for n in range(lines))
        for d in range(documents)
    ]
    return Corpus.from_texts(texts, tokenizer="char")


def get_positions(corpus):
    return [tuple(map(int, "".join(sentence[:-1]).split("-"))) for sentence in corpus]


def test_whole_documents_are_held_out():
    train, valid = create_numbered_corpus(40, 3, 2).split(0.1)
    assert (len(train), len(valid)) == (216, 24)
    assert {d for d, _, _ in get_positions(train)}.isdisjoint(d for d, _, _ in get_positions(valid))


def test_a_long_document_is_split_into_groups_of_whole_lines():
    train, valid = create_numbered_corpus(1, 1000, 3).split(0.1)
    lines = sorted({n for _, n, _ in get_positions(valid)})
    assert {n for _, n, _ in get_positions(train)}.isdisjoint(lines)
    assert len(valid) == pytest.approx(300, abs=20)
    assert 3 <= sum(b - a > 1 for a, b in pairwise(lines)) <= 12


def test_one_long_line_can_be_split():
    assert len(create_numbered_corpus(1, 1, 400).split(0.1)[1]) == 40


def test_the_seed_determines_the_split():
    corpus = create_numbered_corpus(100, 1, 1)
    first, again, other = (list(corpus.split(0.1, seed)[1]) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("distinct", [2, 5, 150, 200])
def test_the_splits_are_disjoint_and_complete(distinct):
    sentences = [[str(i % distinct)] for i in range(200)]
    train, valid = Corpus.of(sentences).split(0.2)
    assert len(train) and len(valid)
    assert set(train.words).isdisjoint(valid.words)
    assert sorted([*train, *valid]) == sorted(sentences)


@pytest.mark.parametrize(
    ("sentences", "fraction", "message"),
    [
        ([], 0.1, "too small"),
        ([["a"]] * 9, 0.1, "too small"),
        ([["a"], ["b"]], 5, "between 0 and 1"),
    ],
)
def test_an_impossible_split_is_rejected(sentences, fraction, message):
    with pytest.raises(NewslmError, match=message):
        Corpus.of(sentences).split(fraction)
