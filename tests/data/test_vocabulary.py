import copy
import json
import math
import pickle
import sys
from collections import Counter
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newslm import Corpus, NewslmError, Vocabulary
from newslm.data import EOS, RESERVED, UNK
from newslm.text.characters import CharacterBigrams

SENTENCES = [["は", "首相", "は", "稀"], ["会見", "は", "首相"], ["会見", "<s>", "<s>", "<unk>"]]
SPECIAL_TOKENS = [*RESERVED, "あ@@", "<unk>@@", "@@"]


@pytest.fixture
def vocab():
    return Vocabulary.build(SENTENCES, min_count=2)


@pytest.fixture
def closed_vocab():
    """A vocabulary in which every word has an id, so character fallback is disabled."""
    return Vocabulary.build(SENTENCES, min_count=1)


def test_ids_are_ordered_by_frequency_regardless_of_sentence_order(vocab, closed_vocab):
    assert closed_vocab.words == (*RESERVED, "は", "会見", "首相", "稀")
    assert closed_vocab.counts.tolist() == [0, 0, 3, 3, 3, 2, 2, 1]
    assert vocab.counts[4:].tolist() == sorted(vocab.counts[4:].tolist(), reverse=True)
    assert Vocabulary.build(SENTENCES[::-1], min_count=2) == vocab


@pytest.mark.parametrize("size", [5, 12, 22, 23])
def test_max_size_counts_the_reserved_ids_and_the_characters(size):
    vocab = Vocabulary.build(SENTENCES, max_size=size, min_count=2)
    assert len(vocab) <= size
    assert "は" in vocab


def test_a_word_without_an_id_falls_back_to_characters(vocab):
    assert [vocab.words[i] for i in vocab.encode(["首相", "会は稀"])] == [
        "首相",
        "会@@",
        "は@@",
        "稀",
    ]
    assert ("会は稀" in vocab, vocab.knows("会は稀")) == (False, True)
    assert vocab.compute_unknown_log_prob("会は稀") == 0


def test_only_an_unseen_character_is_unknown_and_has_a_fixed_cost(vocab):
    assert vocab.decode(vocab.encode(["猫会犬", "は"])) == ["<unk>会<unk>", "は"]
    assert not vocab.knows("猫会犬")
    assert vocab.compute_unknown_log_prob("猫会犬") == pytest.approx(-2 * math.log(0x110000))
    assert (vocab.encode(["<unk>"]), vocab.compute_unknown_log_prob("<unk>")) == ([UNK], 0)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(
        st.lists(st.sampled_from(SPECIAL_TOKENS) | st.text("あ@<s>", min_size=1), min_size=1),
        min_size=1,
    )
)
def test_decode_inverts_encode(sentences):
    vocab = Vocabulary.build(sentences)
    ids, offsets = vocab.encode_corpus(Corpus.of(sentences))
    assert len(set(vocab.words)) == len(vocab)
    assert [vocab.decode(part) for part in np.split(ids, offsets[1:-1])] == [
        [*sentence, "</s>"] for sentence in sentences
    ]
    assert np.bincount(ids, minlength=len(vocab)).tolist() == vocab.counts.tolist()
    assert vocab.counts[EOS] == len(sentences)


def test_a_large_corpus_encodes_like_its_individual_sentences(vocab):
    sentences = [["会は稀", "首相"][: number % 3] for number in range(40_000)]
    ids, offsets = vocab.encode_corpus(Corpus.of(sentences))
    assert ids.tolist() == [i for sentence in sentences for i in (*vocab.encode(sentence), EOS)]
    assert offsets[1:].tolist() == (np.flatnonzero(ids == EOS) + 1).tolist()


def test_without_fallback_unknown_words_and_reserved_tokens_encode_as_unk(closed_vocab):
    assert closed_vocab.encode(["会は", *RESERVED]) == [UNK] * 5
    assert [word in closed_vocab for word in ("首相", "会は", "<s>")] == [True, False, False]
    assert (
        0
        > closed_vocab.compute_unknown_log_prob("会相")
        > closed_vocab.compute_unknown_log_prob("ヌヱ")
    )


def test_the_character_bigrams_sum_to_one_over_all_of_unicode():
    bigrams, seen = CharacterBigrams(["マスク", "マス", "感染", "a"]), "マスク感染a\n"
    # Unseen characters in a block of 256 have equal probability, so one represents the block.
    unseen = Counter(dict.fromkeys(range(255, sys.maxunicode + 1, 256), 256))
    unseen.subtract(ord(character) | 255 for character in seen)
    for previous in "\nマ猫":
        total = sum(bigrams.compute_probability(previous, character) for character in seen)
        total += sum(
            n * bigrams.compute_probability(previous, chr(code)) for code, n in unseen.items()
        )
        assert total == pytest.approx(1)


def test_extending_keeps_old_ids_and_adds_words_characters_and_counts(vocab):
    extended = vocab.extended([["首相", "都庁", "都庁"], ["県府"]], min_count=2)
    assert extended.words[: len(vocab)] == vocab.words
    assert ("都庁" in extended, "県府" in extended, extended.knows("府県")) == (True, False, True)
    assert extended.counts[extended.encode(["首相", "都庁"])].tolist() == [3, 2]
    assert vocab == Vocabulary.build(SENTENCES, min_count=2)
    assert vocab.extended([["都", "都"]], max_size=5).words == vocab.words


def test_a_pre_tokenized_vocabulary_does_not_split_a_new_name_into_one_character_words():
    vocab = Vocabulary.build([["監督", "は", "大谷"], ["監督", "は"]], min_count=2)
    assert Vocabulary.from_dict(vocab.to_dict()).tokenize("監督は大谷") == ["監督", "は", "大谷"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: Vocabulary.build([]), "too small"),
        (lambda _: Vocabulary.build(SENTENCES, min_count=0), "min_count must be"),
        (lambda _: Vocabulary.build(SENTENCES, max_size=4), "max_size must be"),
        (lambda vocab: vocab.encode("首相は"), "vocab.tokenize"),
        (lambda vocab: vocab.decode([-1]), "id -1 is out of range"),
    ],
)
def test_invalid_arguments_raise_a_specific_error(vocab, call, message):
    with pytest.raises(NewslmError, match=message):
        call(vocab)


def test_a_corpus_from_another_tokenizer_is_rejected():
    vocab, other = (Corpus.from_texts("首相は", tokenizer=name) for name in ("mecab", "char"))
    vocab = Vocabulary.build(vocab)
    for method in vocab.extended, vocab.encode_corpus:
        with pytest.raises(NewslmError, match="tokenized by char"):
            method(other)


def test_the_tokenizer_config_survives_a_json_round_trip():
    options = {"tokenizer_options": {"dictionary": "ipadic"}, "fold_digits": True}
    built = Vocabulary.build(Corpus.from_texts("都知事は３人", **options), min_count=1)
    loaded = Vocabulary.from_dict(json.loads(json.dumps(built.to_dict())))
    assert loaded == built
    assert loaded.tokenize("都知事は12人。次") == ["都知事", "は", "0", "人", "。", "次"]


def test_a_vocabulary_loads_without_its_tokenizer(vocab):
    data = vocab.to_dict()
    data["segmenter"]["tokenizer"] = "absent"
    assert Vocabulary.from_dict(data).words == vocab.words


@pytest.mark.parametrize(
    "overrides",
    [
        {"words": [*RESERVED, "a", "a", "b", "c"]},
        {"words": [*RESERVED, "a", "b", "c", ["d"]]},
        {"words": list("abcdefgh")},
        {"counts": [1] * 6},
        {"counts": [-1] * 8},
        {"counts": [2**63] * 8},
        {"segmenter": {"tokenizer": 3, "options": {}, "fold_digits": False}},
    ],
)
def test_a_corrupt_vocabulary_is_rejected(closed_vocab, overrides):
    with pytest.raises(NewslmError, match="corrupt"):
        Vocabulary.from_dict(closed_vocab.to_dict() | overrides)


def test_a_pre_tokenized_vocabulary_reads_each_file_as_wakati_or_as_raw(vocab, tmp_path):
    (tmp_path / "a.txt").write_text("首相は ３ <unk> 。 会見\n", encoding="utf-8")
    (tmp_path / "b.txt").write_text("首相は会見。会見は３\n", encoding="utf-8")
    wakati, raw = vocab.read(tmp_path / "a.txt"), vocab.read(tmp_path / "b.txt")
    assert (list(wakati), wakati.ready) == ([["首相は", "３", "<unk>", "。", "会見"]], True)
    assert (list(raw), raw.ready) == ([["首相", "は", "会見", "。"], ["会見", "は", "3"]], False)
    assert list(vocab.read(tmp_path)) == [*wakati, *raw]


def test_a_known_tokenizer_applies_to_raw_text_but_not_to_a_pickle(tmp_path):
    vocab = Vocabulary.build(Corpus.from_texts("首相首相", tokenizer="char"))
    (tmp_path / "a.csv").write_text("見出し,本文\n速報,会見\n", encoding="utf-8")
    Corpus.of([["会見"]]).save(tmp_path / "b.pickle")
    assert list(vocab.read(tmp_path, column="本文")) == [["会", "見"], ["会見"]]


@pytest.mark.parametrize(
    "copy_vocab", [copy.copy, copy.deepcopy, lambda vocab: pickle.loads(pickle.dumps(vocab))]
)
def test_a_vocabulary_and_its_copies_are_immutable(vocab, copy_vocab):
    for instance in vocab, copy_vocab(vocab):
        assert instance == vocab
        for name in "words", "counts", "tokenizer_config", "continues", "fingerprints":
            with pytest.raises(FrozenInstanceError):
                setattr(instance, name, None)
        for array in instance.counts, instance.word_counts, instance.continuation_mask:
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 1
        for tokens in instance.words, instance.texts:
            with pytest.raises(TypeError):
                tokens[0] = "x"


@pytest.mark.parametrize("tokenizer", [None, "mecab"])
def test_a_stored_vocabulary_keeps_its_normalization_revision(tokenizer):
    data = Vocabulary.build([["日本", "の", "葛"]], min_count=1).to_dict()
    data["segmenter"]["tokenizer"] = tokenizer
    text = "\u2f47本の葛\U000e0100"
    assert Vocabulary.from_dict(data).tokenize(text) == ["日本", "の", "葛"]
    data["segmenter"]["revision"] = 2
    vocab = Vocabulary.from_dict(data)
    assert "".join(vocab.tokenize(text)) == text
    assert "".join(word for word, _, _ in vocab.get_spans(text)) == text
