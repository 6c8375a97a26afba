import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import newslm
from newslm import Corpus, LanguageModel, NewslmError, Sampler
from newslm.training.job import Job
from newslm.workflows import train_with_history

TRAIN_OPTIONS = {"epochs": 1, "hidden_dim": 16, "progress": False, "device": "cpu"}


@pytest.fixture(scope="module")
def other_news(news_file):
    """Articles of the sample that are not in `news_file`, in a random order."""
    paths = (Path(__file__).parents[1] / "examples" / "corona-news").iterdir()
    lines = {line for path in paths for line in path.read_text("utf-8").split()}
    others = sorted(lines - set(news_file.read_text("utf-8").split()))
    return np.random.default_rng(0).permutation(others).tolist()


def test_duplicates_are_dropped_from_raw_text_only(news_file, news_pickle, caplog):
    sentences = len(Corpus.read(news_file))
    with caplog.at_level(logging.INFO, "newslm"):
        raw = newslm.train([news_file] * 2, valid_fraction=0, **TRAIN_OPTIONS)
    assert f"dropped {sentences} duplicates" in caplog.text
    ready = newslm.train([news_pickle] * 2, valid_fraction=0, **TRAIN_OPTIONS)
    assert (raw.vocab.counts[2], ready.vocab.counts[2]) == (sentences, 2 * sentences)


def test_validating_on_training_text_logs_a_warning(news_file, caplog):
    newslm.train(news_file, valid=news_file, **TRAIN_OPTIONS)
    assert "100% of the validation sentences are in the training text" in caplog.text


def test_fine_tuning_keeps_the_ids_and_learns_new_words(news_model):
    texts = [f"{number}日、パンダが東京に来た。" for number in range(1, 31)]
    before = LanguageModel.load(news_model)
    options = {"epochs": 20, "progress": False, "valid_fraction": 0}
    model = newslm.train(Corpus.from_texts(texts), init_from=news_model, **options)
    assert model.vocab.words[: len(before.vocab)] == before.vocab.words
    assert "パンダ" in model.vocab and "パンダ" not in before.vocab
    assert model.config.cutoffs == before.config.cutoffs
    assert model.fingerprints.contains(Corpus.from_texts(texts).fingerprints()).all()
    assert len(model.fingerprints) > len(before.fingerprints)
    assert Sampler(model).predict("3日、", k=1)[0][0] == "パンダ"


@pytest.mark.parametrize(
    "change", [{"hidden_dim": 8}, {"tokenizer": "char"}, {"context": "stream"}]
)
def test_fine_tuning_cannot_change_the_architecture_or_tokenizer(news_model, news_file, change):
    with pytest.raises(NewslmError, match=f"{next(iter(change))}=.* can't change"):
        newslm.train(news_file, init_from=news_model, **change)


def test_fine_tuning_on_a_small_corpus_does_not_degrade_the_model(news_model, other_news):
    test, more = Corpus.from_texts(other_news[:100]), Corpus.from_texts(other_news[100:110])
    before = newslm.evaluate(news_model, test).bits_per_char
    for options in {}, {"valid_fraction": 0}:
        model = newslm.train(more, init_from=news_model, progress=False, **options)
        assert newslm.evaluate(model, test).bits_per_char < 1.01 * before


@pytest.mark.parametrize("has_valid", [False, True])
def test_fine_tuning_validates_only_on_sentences_unseen_by_the_base(
    news_model, news_file, other_news, has_valid
):
    corpus = Corpus.from_texts(news_file.read_text("utf-8").split() + other_news[:5])
    job = Job({"init_from": news_model})
    train, valid = job.create_datasets(corpus, corpus if has_valid else None)
    seen = LanguageModel.load(news_model).fingerprints
    assert len(valid.corpus) and not seen.contains(valid.corpus.fingerprints()).any()
    assert len(train.corpus) + len(valid.corpus) * (not has_valid) == len(corpus.deduplicated())
    _, history = train_with_history(corpus, init_from=news_model, epochs=1, progress=False)
    assert history.records[0].step == 0


def test_fine_tuning_on_seen_text_runs_one_epoch_with_a_warning(news_model, news_file, caplog):
    corpus = Corpus.read(news_file)
    seen = corpus.select(
        LanguageModel.load(news_model).fingerprints.contains(corpus.fingerprints())
    )
    _, history = train_with_history(seen, init_from=news_model, valid=seen, progress=False)
    assert [(record.epoch, record.valid_loss) for record in history.records] == [(1, None)]
    assert "trained on this text already" in caplog.text


def test_a_corpus_from_another_tokenizer_is_rejected(news_model, news_file):
    characters = Corpus.read(news_file, tokenizer="char")
    for job in (
        lambda: newslm.evaluate(news_model, characters),
        lambda: newslm.train(characters, init_from=news_model),
        lambda: newslm.train(news_file, valid=characters),
    ):
        with pytest.raises(NewslmError, match=r"corpus was .*char"):
            job()


def test_data_frames_are_accepted_as_sources(other_news):
    frame = pd.DataFrame({"id": range(30), "本文": other_news[:30]})
    model, history = train_with_history(
        frame[:25], valid=frame[25:], column="本文", **TRAIN_OPTIONS
    )
    for source in frame[25:], frame["本文"][25:], Corpus.from_texts(other_news[25:30]):
        evaluation = newslm.evaluate(model, source)
        assert evaluation.bits_per_char == pytest.approx(history.best_bits_per_char)
    assert newslm.train(frame["本文"][:25], valid_fraction=0, **TRAIN_OPTIONS).vocab == model.vocab


def test_sources_may_come_from_an_iterator(news_file, tmp_path):
    newslm.train(news_file.parent.glob("news.txt"), out=tmp_path / "model", **TRAIN_OPTIONS)
    assert "感染" in LanguageModel.load(tmp_path / "model").vocab


def test_an_unknown_option_is_rejected_before_reading():
    with pytest.raises(NewslmError, match="did you mean 'epochs'"):
        newslm.train("absent.txt", epoch=3)
    with pytest.raises(NewslmError, match="did you mean 'callbacks'"):
        newslm.train("absent.txt", callback=[])
