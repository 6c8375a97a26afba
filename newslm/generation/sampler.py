"""`Sampler`: the public interface of generation."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import batched, repeat
from threading import Event
from typing import Any

import numpy as np

from newslm.config import SampleConfig
from newslm.config.checks import check_count
from newslm.generation.constraints import create_constraints
from newslm.generation.decoding import Decoder
from newslm.generation.ngram_index import NgramIndex
from newslm.generation.prompts import PromptEncoder
from newslm.generation.rerankers import CorpusStatistics
from newslm.generation.samples import Sample, SampleState
from newslm.generation.search import BeamSearch, MultinomialSampling, Search, SequentialMonteCarlo
from newslm.generation.token_table import TokenTable
from newslm.inference import Predictor
from newslm.inference.workers import map_on_workers
from newslm.model import LanguageModel, unwrap_model
from newslm.utils.errors import NewslmError
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

MAX_BATCH_HYPOTHESES = 512


class Sampler:
    """Generates text with a model's current weights, copying no long n-gram from `avoid`.

    It is thread-safe.
    """

    def __init__(self, model: LanguageModel, avoid: Iterable[Sequence[str]] | None = None) -> None:
        self.model = model
        vocab = unwrap_model(model).vocab
        self._table = TokenTable(vocab)
        self._statistics: CorpusStatistics | None = None
        self._avoid_index = None if avoid is None else NgramIndex(vocab, avoid)

    def generate(self, prompt: str | Iterable[str] = "", **options: Any) -> list[Sample]:
        """Return `n` samples for a prompt, or for each of several prompts in order.

        The options are the fields of `SampleConfig`.
        """
        return list(self.stream(prompt, **options))

    def stream(self, prompt: str | Iterable[str] = "", **options: Any) -> Iterator[Sample]:
        """Yield the samples of `generate` one by one, in constant memory."""
        config = SampleConfig(**options).resolve_defaults()
        if "max_copied" in options and self._avoid_index is None:
            raise NewslmError(
                f"max_copied={config.max_copied} requires a corpus to compare with; pass "
                "Sampler(model, avoid=corpus), or --avoid on the command line"
            )
        is_single = isinstance(prompt, str) or not isinstance(prompt, Iterable)
        prompts: Any = [prompt] if is_single else prompt
        return self._generate_samples(Predictor(self.model, config.label), prompts, config)

    def predict(
        self, prompt: str = "", k: int = 10, *, label: str | None = None
    ) -> list[tuple[str, float]]:
        """Return the `k` most probable next words, each with its probability.

        If the prompt stops inside a word, a result is the missing characters of that word.
        """
        check_count("k", k)
        predictor = Predictor(self.model, label)
        encoder = PromptEncoder(predictor, self._table, SampleConfig())
        [(sample, predictions)] = map_on_workers(
            lambda prompt, _: encoder.predict_continuations(prompt, k), [prompt], predictor.device
        )
        _warn_unknown_words([sample], set())
        return predictions

    def _generate_samples(
        self, predictor: Predictor, prompts: Iterable[str], config: SampleConfig
    ) -> Iterator[Sample]:
        table = self._table if config.balance_brackets else self._table_without_brackets
        fingerprints = unwrap_model(self.model).fingerprints
        constraints = create_constraints(config, table, fingerprints, self._avoid_index)
        encoder = PromptEncoder(predictor, table, config, constraints)
        entropy = np.random.SeedSequence(config.seed).entropy

        def generate_batch(
            indexed_batch: tuple[int, Sequence[str]], cancelled: Event
        ) -> list[SampleState]:
            # Seeding by the batch index makes the samples independent of the number of workers.
            index, batch = indexed_batch
            rng = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=[index]))
            search = self._create_search(config, table, rng)
            decoder = Decoder(predictor, table, constraints, search, cancelled)
            return decoder.generate_sentences(*encoder.encode_prompts(batch))

        # One beam finds all n samples of a prompt, and greedy decoding has only one result.
        search_count = 1 if config.beam_width or config.greedy else config.n
        batch_size = max(1, MAX_BATCH_HYPOTHESES // (config.beam_width or config.candidates or 1))
        repeated_prompts = (prompt for prompt in prompts for _ in range(search_count))
        batches = enumerate(batched(repeated_prompts, batch_size))
        reported_words: set[str] = set()
        for samples in map_on_workers(generate_batch, batches, predictor.device):
            _warn_unknown_words(samples, reported_words)
            for sample in samples:
                yield from repeat(sample.to_sample(), config.n if config.greedy else 1)

    def _create_search(
        self, config: SampleConfig, table: TokenTable, rng: np.random.Generator
    ) -> Search:
        if config.beam_width or config.greedy:
            return BeamSearch(config, rng)
        if config.candidates == 1:
            return MultinomialSampling(config, rng)
        return SequentialMonteCarlo(config, rng, self._get_statistics())

    @cached_property
    def _table_without_brackets(self) -> TokenTable:
        return TokenTable(self._table.vocab, track_brackets=False)

    def _get_statistics(self) -> CorpusStatistics:
        """Return the cached statistics, unless training has replaced the model's feature index."""
        model, statistics = unwrap_model(self.model), self._statistics
        if statistics is None or statistics.index is not model.feature_index:
            statistics = self._statistics = CorpusStatistics(model)
        return statistics


def _warn_unknown_words(samples: Iterable[SampleState], reported_words: set[str]) -> None:
    """Log the prompts' unknown words that are not in `reported_words`, and add them to it."""
    unknown_words = dict.fromkeys(word for sample in samples for word in sample.unknown_words)
    if new_words := [word for word in unknown_words if word not in reported_words]:
        logger.warning("the vocabulary cannot encode the prompt's %s", ", ".join(new_words))
        reported_words.update(new_words)
