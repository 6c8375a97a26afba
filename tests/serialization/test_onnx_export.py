"""An exported model agrees with the torch model, and runs without torch."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import unidic_lite

import newslm
from newslm import Corpus, LanguageModel, ModelConfig, NewslmError, Scorer, Vocabulary
from newslm.cli.app import app
from newslm.model.export import export_onnx
from newslm.serialization.onnx_export import OPSET_VERSION

ROOT = Path(__file__).parents[2]
VOCAB = Vocabulary.build([list("あいうえおかきくけこさしすせそ")], min_count=1)


def create_random_model(vocab=VOCAB, labels=(), **options):
    torch.manual_seed(0)
    model = LanguageModel(vocab, ModelConfig(hidden_dim=8, dropout=0.3, **options), labels)
    for parameter in model.parameters():
        parameter.data.normal_(std=0.55)
    return model


def read_metadata(path):
    return {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}


def assert_matches_torch(model, path, batch_size, chunk_lengths, label=None):
    """Run the ONNX model in chunks, carrying the state, and the torch model in one call."""
    session = onnxruntime.InferenceSession(path)
    shape, generator = (batch_size, sum(chunk_lengths)), torch.Generator().manual_seed(0)
    ids = torch.randint(2, min(len(model.vocab), 40), shape, generator=generator)
    ids[:, 0] = model.start_id
    inputs = session.get_inputs()
    state = [
        np.zeros([batch_size, *arg.shape[1:]], np.int64 if "int" in arg.type else np.float32)
        for arg in inputs[1:]
    ]
    outputs = []
    for chunk in ids.split(chunk_lengths, dim=1):
        feed = {arg.name: x for arg, x in zip(inputs, [chunk.numpy(), *state], strict=True)}
        log_probs, *state = session.run(None, feed)
        outputs.append(log_probs)
    expected, _ = model.eval()(ids, label_ids=torch.tensor([[model.get_label_id(label)]]))
    np.testing.assert_allclose(np.concatenate(outputs, 1), expected.detach(), rtol=0, atol=1e-4)


def test_the_command_exports_a_label_with_the_documented_interface(tmp_path, capfd):
    corpus = Corpus.from_texts(
        "首相は緊急事態を宣言し、知事は会見で休業を求めた。",
        tokenizer_options={"dictionary": unidic_lite.DICDIR},
    )
    options = {"num_layers": 2, "copy_window": 5, "cutoffs": (8, 12), "context": "document"}
    model = create_random_model(Vocabulary.build(corpus, 1), ["it", "sports"], **options)
    model.save_pretrained(tmp_path)
    out = tmp_path / "m.onnx"
    app(["export", str(tmp_path), "--out", str(out), "--label", "sports"])
    assert capfd.readouterr() == ("", "")
    assert_matches_torch(model, out, 1, [1, 1, 30], "sports")
    assert_matches_torch(model, out, 3, [17, 1, 2, 9], "sports")

    proto = onnx.load(out)
    onnx.checker.check_model(proto)
    assert [opset.version for opset in proto.opset_import] == [OPSET_VERSION]
    names = ["hidden_0", "cell_0", "hidden_1", "cell_1", "copy_keys", "copy_ids"]
    assert [arg.name for arg in proto.graph.input] == ["ids", *names]
    assert [arg.name for arg in proto.graph.output] == ["log_probs", *(f"next_{n}" for n in names)]
    assert read_metadata(out)["label"] == "sports"
    for module in unidic_lite, newslm, torch:
        assert str(Path(module.__file__).parent).encode() not in out.read_bytes()


def test_a_plain_model_is_exported_without_changing_it(tmp_path):
    model = create_random_model(
        num_layers=1, copy_window=0, cutoffs=(), tie_weights=False, layer_norm=False, residual=False
    )
    export_onnx(model.double().train(), tmp_path / "m.onnx")
    assert model.training and model.embedding.dtype == torch.float64
    assert_matches_torch(model, tmp_path / "m.onnx", 3, [17, 1, 2, 9])


def test_a_format_1_model_replaces_an_onnx_file_and_keeps_its_normalization(tmp_path):
    model, out = LanguageModel.load(ROOT / "tests/formats/1/model.safetensors"), tmp_path / "m.onnx"
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["x"], ["y"])], "old", [], [])
    onnx.save(onnx.helper.make_model(graph), out)
    export_onnx(model, out)
    assert_matches_torch(model, out, 2, [4, 1, 6])
    metadata = read_metadata(out)
    assert metadata["vocabulary"] == list(model.vocab.words)
    assert (metadata["start_id"], metadata["label"]) == (model.start_id, None)
    assert metadata["normalization"]["Ａ"] == "A" and "\u2f24" not in metadata["normalization"]


def test_the_example_scores_as_the_scorer_does_without_torch(python, news_model, tmp_path):
    model, out = LanguageModel.load(news_model), tmp_path / "m.onnx"
    export_onnx(model, out)
    assert_matches_torch(model, out, 1, [300, 1, 200])
    weight_bytes = 4 * sum(parameter.numel() for parameter in model.parameters())
    stored_bytes = sum(len(tensor.raw_data) for tensor in onnx.load(out).graph.initializer)
    assert stored_bytes < 1.1 * weight_bytes  # tied weights are stored once
    # The first sentence has a Kangxi radical and a variation selector.
    sentences = [
        "\u2f24谷と𠮷田は、葛\U000e0100飾の会見で述べた。",
        "ﾏｽｸを　１０枚 New Yorkへ送った",
    ]
    code = "import runpy, sys; sys.modules.update(torch=None, newslm=None); "
    code += "runpy.run_path(sys.argv.pop(1))"
    lines = python("-c", code, ROOT / "examples/score_with_onnx.py", out, *sentences).splitlines()
    expected = [score.log_prob for score in Scorer(model).score(sentences)]
    assert [float(line.split("\t")[0]) for line in lines] == pytest.approx(expected, abs=1e-3)


def test_an_unknown_label_lists_the_known_ones(tmp_path):
    with pytest.raises(NewslmError, match=r"weather.*it.*sports"):
        export_onnx(create_random_model(labels=["it", "sports"]), tmp_path / "m", label="weather")


@pytest.mark.parametrize("content", ["首相は述べた。\n".encode(), b"\x08\x01", None])
def test_only_an_onnx_model_is_overwritten(content, tmp_path):
    model, out = create_random_model(), tmp_path / "existing"
    out.write_bytes(content) if content else model.save(out)
    before = out.read_bytes()
    with pytest.raises(NewslmError, match="not an ONNX model"):
        export_onnx(model, out)
    assert out.read_bytes() == before


@pytest.mark.parametrize("package", ["onnx", "onnxscript"])
def test_without_the_extra_the_error_says_what_to_install(monkeypatch, tmp_path, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(NewslmError, match=r'pip install "onnx.*" "onnxscript'):
        export_onnx(create_random_model(), tmp_path / "m.onnx")
