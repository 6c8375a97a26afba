from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pytest

from newslm import ModelConfig, NewslmError, TrainConfig


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        (ModelConfig, {"dropout": 1}, "dropout must be less than 1, not 1"),
        (ModelConfig, {"num_layers": 0}, "num_layers must be greater than or equal to 1"),
        (ModelConfig, {"hidden_dim": 12.5}, "valid integer"),
        (ModelConfig, {"hidden_dim": True}, "valid integer"),
        (ModelConfig, {"context": "page"}, "context must be .*'sentence'"),
        (ModelConfig, {"cutoffs": [20, 10]}, "strictly increasing"),
        (ModelConfig, {"tie_weights": "no"}, "valid boolean"),
        (TrainConfig, {"max_seconds": float("nan")}, "finite"),
        (TrainConfig, {"max_seconds": "60"}, "valid number"),
        (TrainConfig, {"resume": True}, "needs checkpoint_dir"),
        (TrainConfig, {"max_second": 60}, "did you mean 'max_seconds'"),
        (TrainConfig, {"zzz": 60}, r"no option 'zzz'; did you mean '\w+'\?$"),
        (ModelConfig, {"cutoffs": [20, 0]}, "each item of cutoffs must be .*, not 0"),
        (TrainConfig, {"clip_norm": True}, "valid number"),
    ],
)
def test_an_invalid_option_is_named_in_the_error(config, options, message):
    with pytest.raises(NewslmError, match=message):
        config(**options)


def test_values_are_coerced_and_frozen():
    config = TrainConfig(epochs=np.int64(3), max_seconds=5, checkpoint_dir="runs")
    assert (type(config.epochs), type(config.max_seconds)) == (int, float)
    assert config.checkpoint_dir == Path("runs")
    with pytest.raises(FrozenInstanceError):
        config.epochs = 4


def test_a_config_records_its_explicit_options():
    assert TrainConfig(seed=0, clip_norm=np.float32(2)).get_explicit_options() == {
        "seed": 0,
        "clip_norm": 2.0,
    }
