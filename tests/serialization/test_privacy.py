"""No stored file contains a sentence, a full sentence hash or an absolute path."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors
import unidic_lite

import newslm
from newslm import Corpus, LanguageModel, Trainer
from newslm.serialization import model_file

TRAIN_OPTIONS = {"epochs": 1, "progress": False, "device": "cpu"}
NGRAM_LENGTH = 6


def find_leaked_sentences(path, corpus, vocab):
    """Return the sentences whose first morphemes are stored as text or ids, or whose hash is."""
    with safetensors.safe_open(path, "np") as file:
        document = json.loads(file.metadata()["document"])
        arrays = [file.get_tensor(name).ravel() for name in file.offset_keys()]
    values = json.dumps(document, ensure_ascii=False)
    text = re.sub(r'[\s",\[\]]', "", values)
    integers = [array.tolist() for array in arrays if array.dtype.kind in "iu"]
    numbers = re.sub(r"[\[\]]", ", ", values + str(integers))
    return [
        sentence
        for sentence, sentence_hash in zip(corpus, corpus.fingerprints().tolist(), strict=True)
        if len(sentence) > NGRAM_LENGTH
        and (
            "".join(sentence[:NGRAM_LENGTH]) in text
            or str(vocab.encode(sentence[:NGRAM_LENGTH]))[1:-1] in numbers
            or str(sentence_hash) in numbers
        )
    ]


def test_the_file_matches_its_training_sentences_but_contains_none(news_file, news_model):
    corpus, model = Corpus.read(news_file), LanguageModel.load(news_model)
    assert 0.8 < model.fingerprints.contains(corpus.fingerprints()).mean() < 1
    assert find_leaked_sentences(news_model, corpus, model.vocab) == []


@pytest.mark.parametrize("encoding", ["text", "morphemes", "ids", "id tensor", "hash tensor"])
def test_the_leak_check_detects_a_stored_sentence(news_file, news_model, tmp_path, encoding):
    corpus, model = Corpus.read(news_file), LanguageModel.load(news_model)
    ids = model.vocab.encode(corpus[0])
    leak = {
        "text": "".join(corpus[0]),
        "morphemes": corpus[0],
        "ids": ids,
        "id tensor": np.array(ids, np.int32),
        "hash tensor": corpus.fingerprints()[:1],
    }[encoding]
    model_file.write_model_file(tmp_path / "m", {"model": model.to_dict(), "leak": leak})
    assert corpus[0] in find_leaked_sentences(tmp_path / "m", corpus, model.vocab)


def has_text_statistics(path):
    model = LanguageModel.load(path)
    return len(model.fingerprints) > 0 or model.feature_index is not None


def test_fingerprints_false_applies_to_every_later_file(news_file, tmp_path):
    options = TRAIN_OPTIONS | {"checkpoint_dir": tmp_path / "run"}
    out = tmp_path / "out.safetensors"
    model = newslm.train(news_file, out=out, fingerprints=False, hidden_dim=16, **options)
    assert len(model.fingerprints)  # generation in this process can still use them
    model.save(tmp_path / "later.safetensors")
    model.save_pretrained(tmp_path / "pretrained")
    newslm.train(news_file, resume=True, out=tmp_path / "resumed.safetensors", **options)
    newslm.train(news_file, init_from=out, out=tmp_path / "tuned.safetensors", **TRAIN_OPTIONS)
    loaded = LanguageModel.load(out)
    dataset = newslm.SequenceDataset(Corpus.read(news_file), loaded.vocab)
    Trainer(loaded, newslm.TrainConfig(**TRAIN_OPTIONS)).fit(dataset)
    loaded.save(tmp_path / "fitted.safetensors")

    paths = list(tmp_path.rglob("*.safetensors"))
    assert tmp_path / "run" / "best.safetensors" in paths and len(paths) >= 8
    assert [path for path in paths if has_text_statistics(path)] == []
    model.save(tmp_path / "explicit", fingerprints=True)
    assert has_text_statistics(tmp_path / "explicit")


def test_saving_without_fingerprints_is_recorded_in_the_file(news_model, tmp_path):
    model = LanguageModel.load(news_model)
    model.save(tmp_path / "m", fingerprints=False)
    assert not has_text_statistics(tmp_path / "m")
    assert not LanguageModel.load(tmp_path / "m").stores_fingerprints
    assert model.stores_fingerprints


def test_no_file_contains_an_absolute_path(news_file, tmp_path):
    dictionary = Path(unidic_lite.DICDIR)
    options = TRAIN_OPTIONS | {"tokenizer_options": {"dictionary": str(dictionary)}}
    output_directory = tmp_path / "outputs"
    output_directory.mkdir()
    base = output_directory / "base"
    newslm.train(news_file, out=base, hidden_dim=16, **options)
    options |= {"init_from": base, "valid": news_file, "log_file": tmp_path / "log.jsonl"}
    options |= {"checkpoint_dir": output_directory / "run", "resume": True}
    for _ in range(2):  # the second run resumes, with the full dictionary path again
        model = newslm.train(news_file, out=output_directory / "tuned", **options)
    model.save_pretrained(output_directory / "pretrained")

    directories = tmp_path.parent, dictionary.parent
    for path in filter(Path.is_file, output_directory.rglob("*")):
        content = path.read_bytes()
        assert not any(str(directory).encode() in content for directory in directories), path


def test_saving_an_older_file_again_removes_its_dictionary_path(tmp_path, monkeypatch):
    source, path = Path(__file__).parents[1] / "formats/2/model.safetensors", tmp_path / "m"
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "migrate_state", lambda state, version: state)
        patch.setattr(model_file, "FORMAT_VERSION", 2)
        state = model_file.read_model_file(source, dict)
        state["model"]["vocabulary"]["segmenter"]["options"] = {"dictionary": unidic_lite.DICDIR}
        model_file.write_model_file(path, state)
    assert b"unidic_lite" in path.read_bytes()
    LanguageModel.load(path).save(path)
    assert b"unidic_lite" not in path.read_bytes()
