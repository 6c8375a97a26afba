import numpy as np
import pytest

from newslm import ModelConfig, TrainConfig, Vocabulary
from newslm.data import RESERVED
from newslm.model.hyperparameters import HyperparameterRules, get_default_epochs
from newslm.text import TokenizerConfig


def create_zipf_vocab(tokens, words=5000):
    frequencies = 1 / np.arange(1, words + 1)
    counts = np.concatenate([[0, 0, 0, 0], tokens * frequencies / frequencies.sum()]).astype(
        np.int64
    )
    return Vocabulary([*RESERVED, *map(str, range(words))], counts, counts, TokenizerConfig())


def resolve_config(tokens, device="cpu", **budget):
    return HyperparameterRules(
        create_zipf_vocab(tokens), tokens, device, TrainConfig(**budget)
    ).resolve_model_config(ModelConfig())


def test_more_time_more_text_or_a_gpu_give_a_wider_model():
    widths = [resolve_config(10**7, max_seconds=seconds).hidden_dim for seconds in (10, 100, 1000)]
    assert widths == sorted(set(widths))
    assert resolve_config(10**4).hidden_dim < resolve_config(10**6).hidden_dim
    assert (
        resolve_config(10**7, max_seconds=60).hidden_dim
        < resolve_config(10**7, "cuda", max_seconds=60).hidden_dim
    )


def test_dropout_grows_with_the_epoch_count():
    assert resolve_config(10**7, max_seconds=60).dropout == 0
    assert 0 < resolve_config(10**6).dropout < resolve_config(10**4).dropout <= 0.5
    assert get_default_epochs(10**4) > get_default_epochs(10**6) > get_default_epochs(10**8) >= 1


def test_the_corpus_size_limits_the_model_size():
    assert resolve_config(10**4, max_seconds=10**6) == resolve_config(10**4, max_seconds=10**3)


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
def test_explicit_values_and_resolved_configs_are_unchanged(device):
    config = HyperparameterRules(create_zipf_vocab(10**5), 10**5, device).resolve_model_config(
        ModelConfig(hidden_dim=20, dropout=0)
    )
    assert (config.hidden_dim, config.embedding_dim, config.dropout) == (20, 20, 0)
    assert (
        HyperparameterRules(
            create_zipf_vocab(10**8), 10**8, "cpu", TrainConfig(max_seconds=1)
        ).resolve_model_config(config)
        == config
    )


def test_a_small_corpus_has_many_steps_per_epoch():
    assert (
        HyperparameterRules(create_zipf_vocab(10**4), 10**4)
        .resolve_hyperparameters(resolve_config(10**4))
        .batch_tokens
        <= 256
    )


def test_fine_tuning_defaults_equal_those_of_a_two_epoch_run():
    vocab, config = create_zipf_vocab(10**5), resolve_config(10**5)
    default, explicit = (
        HyperparameterRules(vocab, 10**5, "cpu", budget).resolve_hyperparameters(config, True)
        for budget in (TrainConfig(), TrainConfig(epochs=2))
    )
    from_scratch = HyperparameterRules(vocab, 10**5).resolve_hyperparameters(config)
    assert default == explicit
    assert default.learning_rate < from_scratch.learning_rate and from_scratch.epochs > 2
