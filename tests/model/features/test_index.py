"""The feature index has the frequent features of the training text, and nothing rare."""

from pathlib import Path

import numpy as np
import pytest

import newslm
from newslm import Corpus, LanguageModel, NewslmError
from newslm.data import hash_sentence
from newslm.model.features import FeatureIndex, build_feature_index, building
from newslm.model.features.extraction import FeatureExtractor, hash_word_pairs
from newslm.model.features.index import describe_words
from newslm.model.features.pos_tags import Role
from newslm.model.features.state import FeatureState
from newslm.model.features.words import WordFeatures, hash_text
from tests.conftest import SAMPLE

NEWS = [
    "首相は会見で対策を発表した。",
    "知事は県の病院を訪れた。",
    "大きな会議が東京で行われた。",
    "山田選手(34歳)が決勝で勝った。",
]
PREFIXES = ["", "また、", "一方、"]
FORMAT_2 = Path(__file__).parents[2] / "formats" / "2"


def repeat_sentences(sentences, prefixes=PREFIXES):
    """Return one document for each prefix, each with all the sentences."""
    return ["".join(prefix + sentence for sentence in sentences) for prefix in prefixes]


def iterate_extractors(index, words):
    state = FeatureState.create_empty(1)
    for position, column in enumerate(describe_words(index, words, is_sentence=True).T):
        word = WordFeatures(*column[:, None])
        is_final = word.has_role(Role.TERMINATOR) & (position == len(words) - 1)
        yield (extractor := FeatureExtractor(state, word, is_final))
        state = extractor.compute_next_state()


def find_errors(index, text):
    """Return the names of the features of `text` that `index` lacks, and of its violations."""
    errors = set()
    for extractor in iterate_extractors(index, Corpus.from_texts(text)[0]):
        for name, (keys, is_active) in extractor.extract_features().items():
            if is_active[0] and not index.contains(keys)[0]:
                errors.add(name)
        for name, (keys, _, is_active) in extractor.extract_counted_features().items():
            if index.is_thresholded and is_active[0] and not index.estimate_counts(keys)[0]:
                errors.add(name)
        errors |= {name for name, marked in extractor.detect_violations().items() if marked[0]}
    return errors


@pytest.fixture(scope="module")
def index():
    return build_feature_index(Corpus.from_texts(repeat_sentences(NEWS)))


@pytest.fixture(scope="module")
def articles():
    return (SAMPLE / "tokyo.txt").read_text("utf-8").split()


@pytest.mark.parametrize("text", NEWS)
def test_a_frequent_sentence_has_no_error(index, text):
    assert not find_errors(index, "また、" + text) - {
        "class_trigram",
        "class_5gram",
        "frame_4gram",
        "frame_6gram",
        "word_after_class",
    }


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("山田選手(34歳)が東京で行われた。", "subject"),
        ("首相が東京で行われた。", "subject_type"),
        ("首相は会見で病院を発表した。", "argument"),
        ("首相は会見に発表した。", "last_particle"),
        ("首相は会見で発表した。", "complement"),
        ("知事は東京の病院を訪れた。", "genitive"),
        ("知事は東京病院を訪れた。", "compound_prefix"),
        ("知事は県の病院。", "final_class_bigram"),
        ("知事は県の病院を。", "missing_predicate"),
        ("知事は会議が行われた。", "extra_subject"),
        ("首相は知事は病院を訪れた。", "second_topic"),
        ("対策を病院を発表した。", "repeated_particle"),
        ("病院で病院を訪れた。", "repeated_word"),
        ("県の病院は県の病院を訪れた。", "repeated_bigram"),
        ("県によると、市によれば、会議が行われた。", "repeated_attribution"),
        ("対策を発表した。", "missing_subject"),
    ],
)
def test_an_error_is_detected(index, text, error):
    assert error in find_errors(index, text)


def test_nothing_of_two_documents_is_stored_however_often_it_occurs():
    documents = repeat_sentences(NEWS[:1], ["", "また、", "一方、", "なお、"])
    documents[:2] = [text + "".join(repeat_sentences(NEWS[1:2])) for text in documents[:2]]
    index = build_feature_index(Corpus.from_texts(documents))
    assert index.find_words(np.array([hash_text("首相"), hash_text("病院")]))[1].tolist() == [
        True,
        False,
    ]
    assert {"subject", "argument", "genitive"} <= find_errors(index, NEWS[1])
    assert "subject" not in find_errors(index, NEWS[0])


@pytest.mark.parametrize("secret", ["swordfish", "090-8765-4321", "鸚鵡石", "X9k2"])
def test_corpora_that_differ_in_a_secret_have_the_same_index(articles, secret):
    indexes = [
        build_feature_index(Corpus.from_texts([*articles, f"都の合言葉は{word}だと説明した。"]))
        for word in ("hunter", secret)
    ]
    np.testing.assert_equal(*(index.to_dict() for index in indexes))


def test_rare_text_cannot_be_recovered_from_a_model_file(articles, tmp_path):
    template = "窓口の電話は{}である。"
    corpus = Corpus.from_texts([*articles, template.format(4821)])
    options = {"epochs": 1, "hidden_dim": 8, "valid_fraction": 0, "progress": False}
    newslm.train(corpus, out=tmp_path / "model", device="cpu", **options)
    model = LanguageModel.load(tmp_path / "model")
    index = model.feature_index

    # Listing: the word table has exactly the words of three or more documents.
    documents = {word: set() for word in corpus.words}
    for words, document_id in zip(corpus, corpus.document_ids, strict=True):
        for word in words:
            documents[word].add(document_id)
    is_listed = index.find_words(np.array(list(map(hash_text, documents))))[1]
    assert is_listed.tolist() == [len(ids) >= 3 for ids in documents.values()]

    # Walking: every way to continue a sentence with a rare word looks like a false positive.
    hits = []
    for words in corpus:
        for word, extractor in zip(words, iterate_extractors(index, words), strict=True):
            if len(documents[word]) < 3 and extractor.is_content[0]:
                pairs = hash_word_pairs(extractor.state.content_words, extractor.word.word_hash)
                hits += index.contains(pairs[extractor.find_paired_words()]).tolist()
                hits += index.contains(
                    extractor.extract_features()["word_after_class"].keys
                ).tolist()
    assert len(hits) > 500
    assert np.mean(hits) < 0.02

    # Guessing: the right number is one among about a hundred confirmed ones.
    guesses = np.array([hash_sentence([template.format(number)]) for number in range(10_000)])
    confirmed = model.fingerprints.contains(guesses)
    assert confirmed[4821]
    assert 60 < confirmed.sum() < 140


def test_the_hashes_still_match_an_index_of_format_2():
    index = LanguageModel.load(FORMAT_2 / "model.safetensors").feature_index
    rules = {"missing_subject", "extra_subject", "copula", "light_verb", "subject"}
    sentences = ["".join(words) for words in Corpus.read(FORMAT_2 / "news.txt")]
    errors = [find_errors(index, text) - rules for text in sentences]
    assert sum(not names for names in errors) > 0.6 * len(errors)
    assert len(find_errors(index, "猫を犬が走るの象と。") - rules) >= 4


def test_an_index_of_format_2_is_neither_stored_nor_extended():
    legacy = LanguageModel.load(FORMAT_2 / "model.safetensors").feature_index
    corpus = Corpus.from_texts(repeat_sentences(NEWS))
    assert legacy.to_dict() is None
    np.testing.assert_equal(
        *(build_feature_index(corpus, base).to_dict() for base in (legacy, None))
    )


def test_pre_tokenized_text_gives_the_same_words(index):
    corpus = Corpus.of(list(Corpus.from_texts(repeat_sentences(NEWS))))
    assert set(index.words[0]) <= set(build_feature_index(corpus).words[0])
    assert "subject" not in find_errors(build_feature_index(corpus), NEWS[0])


def test_headlines_among_prose_are_not_indexed():
    headlines = [f"{prefix}新しい橋が完成" for prefix in PREFIXES]
    mixed = build_feature_index(Corpus.from_texts([*repeat_sentences(NEWS), *headlines]))
    assert "word_after_class" in find_errors(mixed, "また、新しい橋が完成")
    alone = build_feature_index(
        Corpus.from_texts([f"{p}大きな橋が完成" for p in ("また、", "一方、", "なお、")])
    )
    assert alone.contains(hash_word_pairs(*np.array([[hash_text("橋")], [hash_text("完成")]])))[0]


def test_an_extended_index_keeps_the_base_features():
    base = build_feature_index(Corpus.from_texts(repeat_sentences(NEWS[:1])))
    extended = build_feature_index(Corpus.from_texts(repeat_sentences(NEWS[1:])), base)
    assert not any({"subject", "argument"} & find_errors(extended, text) for text in NEWS)
    frequencies = WordFeatures(*describe_words(extended, ["首相", "知事"])).frequency
    assert (frequencies > 0).tolist() == [False, True]


def test_a_large_corpus_is_subsampled(monkeypatch, toy_sentences):
    monkeypatch.setattr(building, "MAX_MORPHEMES", 400)
    assert 32 <= build_feature_index(Corpus.of(toy_sentences)).sentence_count <= 64


def test_unusual_morphemes_and_sentences_are_accepted():
    sentences = [["a\0b", " ", "\t", "あ" * 5000, str(number), "。"] for number in range(3)]
    assert build_feature_index(Corpus.of(sentences)).words.shape == (4, 5)
    assert build_feature_index(Corpus.of([["あ"], ["い"] * 500])) is None


def test_serialization_round_trips(index):
    np.testing.assert_equal(FeatureIndex.from_dict(index.to_dict()).to_dict(), index.to_dict())


@pytest.mark.parametrize(
    "corruption",
    [{"bits": np.zeros(3, np.int64)}, {"words": np.zeros((3, 1), np.int64)}, {"bits": 1.5}],
)
def test_a_malformed_index_is_rejected(index, corruption):
    with pytest.raises(NewslmError, match="feature_index is malformed"):
        FeatureIndex.from_dict(index.to_dict() | corruption)
