import json
import os
import random

import pytest
import safetensors.torch
import torch

from newslm import LanguageModel, NewslmError
from newslm.serialization import model_file


@pytest.fixture
def model_path(toy_model, tmp_path):
    toy_model().save(tmp_path / "m.safetensors")
    return tmp_path / "m.safetensors"


def test_a_new_process_gets_the_same_output(toy_model, model_path, python):
    code = (
        "import sys, torch, newslm; model = newslm.LanguageModel.load(sys.argv[1]);"
        "print(model(torch.tensor([[1, *model.vocab.encode(['語3', '語4'])]]))[0].tolist())"
    )
    model = toy_model().eval()
    expected = model(torch.tensor([[1, *model.vocab.encode(["語3", "語4"])]]))[0].tolist()
    output = python("-c", code, model_path, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert json.loads(output) == expected


@pytest.mark.parametrize("options", [{}, {"tie_weights": False, "cutoffs": ()}])
def test_a_round_trip_preserves_the_model(toy_model, tmp_path, options):
    model = toy_model(**options)
    model.save(tmp_path / "m")
    random_state = torch.get_rng_state()
    loaded = LanguageModel.load(tmp_path / "m")
    assert torch.equal(random_state, torch.get_rng_state())
    assert (loaded.config, loaded.vocab, loaded.training) == (model.config, model.vocab, False)
    assert (loaded.output.weight is loaded.embedding) == model.config.tie_weights
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)


def test_loading_and_saving_reproduces_the_bytes(news_model, tmp_path):
    for _ in range(5):
        LanguageModel.load(news_model).save(tmp_path / "m")
        assert (tmp_path / "m").read_bytes() == news_model.read_bytes()


def test_corruption_at_any_offset_raises_one_error(model_path):
    data, rng = model_path.read_bytes(), random.Random(0)
    offsets = [rng.randrange(len(data)) for _ in range(100)]
    bit_flips = [data[:i] + bytes([data[i] ^ 0x40]) + data[i + 1 :] for i in offsets]
    foreign = safetensors.torch.save({"w": torch.zeros(2)})
    for content in [b"", b"not a model", data[:-1], data[:200], foreign, *bit_flips]:
        model_path.write_bytes(content)
        with pytest.raises(NewslmError, match=r"m\.safetensors is corrupt"):
            LanguageModel.load(model_path)


@pytest.mark.parametrize(
    "change",
    [
        {"provenance": None},
        {"provenance": {"base_model": "text"}},
        {"labels": 3},
        {"label_counts": [1]},
        {"context": "paragraph"},
        {"weights": []},
        {"fingerprints": [[]]},
    ],
    ids=str,
)
def test_malformed_content_with_a_valid_checksum_is_rejected(toy_model, tmp_path, change):
    model_file.write_model_file(tmp_path / "m", {"model": toy_model().to_dict() | change})
    with pytest.raises(NewslmError):
        LanguageModel.load(tmp_path / "m")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(NewslmError, match=r"no model file .*absent"):
        LanguageModel.load(tmp_path / "absent")
    with pytest.raises(NewslmError, match=r"no model file .*model\.safetensors"):
        LanguageModel.load(tmp_path)


def test_a_newer_format_asks_for_an_upgrade(toy_model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", model_file.FORMAT_VERSION + 1)
        toy_model().save(tmp_path / "m")
    with pytest.raises(NewslmError, match="upgrade newslm"):
        LanguageModel.load(tmp_path / "m")


def test_non_finite_weights_never_replace_a_model(toy_model, model_path):
    before, model = model_path.read_bytes(), toy_model()
    model.embedding.data[5, 0] = torch.nan
    with pytest.raises(NewslmError, match="not finite"):
        model.save(model_path)
    assert model_path.read_bytes() == before
