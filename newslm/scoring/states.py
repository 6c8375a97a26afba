"""Incremental scoring, at a cost per step that is independent of the text's length."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from newslm.data import EOS
from newslm.inference import Predictor, State
from newslm.model import LanguageModel
from newslm.scoring.encoding import Encoder, split_at_offset
from newslm.scoring.suffix import UnstableSuffix

# Appended text rarely changes more than the last few ids, so cached states are dense only there.
_RECENT_ID_COUNT = 6
_CACHE_INTERVAL = 32  # ids between older cached states


@dataclass(frozen=True, eq=False)
class CachedState:
    """The model's state and total log-probability after the first `position` ids of a text."""

    position: int
    log_prob: float
    state: State


@dataclass(frozen=True, eq=False)
class Prefix:
    """A tokenized and scored text that can be extended."""

    cached_states: tuple[CachedState, ...]
    """The first is at or before the start of `suffix`, and the last is at the end of the text."""
    suffix: UnstableSuffix = field(default_factory=UnstableSuffix)
    stable_ids: tuple[int, ...] = ()
    """The ids from the first cached state to the start of `suffix`."""
    unstable_ids: tuple[int, ...] = ()
    """The ids of `suffix`."""
    stable_fallback_log_prob: float = 0.0
    unstable_fallback_log_prob: float = 0.0

    @property
    def log_prob(self) -> float:
        fallback_log_prob = self.stable_fallback_log_prob + self.unstable_fallback_log_prob
        return self.cached_states[-1].log_prob + fallback_log_prob

    @property
    def suffix_position(self) -> int:
        """The number of ids before `suffix`."""
        return self.cached_states[0].position + len(self.stable_ids)

    def get_valid_states(self, suffix_ids: Sequence[int]) -> tuple[CachedState, ...]:
        """Return the cached states that remain valid if `suffix_ids` replaces `unstable_ids`."""
        pairs = enumerate(zip(self.unstable_ids, suffix_ids, strict=False))
        common_length = next((i for i, (old, new) in pairs if old != new), len(suffix_ids))
        max_position = self.suffix_position + common_length
        return tuple(cached for cached in self.cached_states if cached.position <= max_position)

    def get_ids_after(self, cached: CachedState, suffix_ids: Sequence[int]) -> list[int]:
        """Return the ids that follow `cached` if `suffix_ids` replaces `unstable_ids`."""
        return [*self.stable_ids, *suffix_ids][cached.position - self.cached_states[0].position :]


@dataclass(frozen=True, eq=False)
class TextState:
    """A partially scored text. It is immutable, so several hypotheses can extend it."""

    log_prob: float
    """The log-probability of the text since `Scorer.start`, without a final sentence end."""
    label: str | None
    """The label that was passed to `Scorer.start`."""
    _prefix: Prefix = field(repr=False)
    _model: LanguageModel = field(repr=False)
    _weights_version: int = field(repr=False)


def create_prefix(predictor: Predictor, text: str) -> Prefix:
    """Tokenize and score `text` from the initial state."""
    return extend_prefixes(predictor, [Prefix((CachedState(0, 0.0, predictor.start()),))], [text])[
        0
    ]


def extend_prefixes(
    predictor: Predictor, prefixes: Sequence[Prefix], pieces: Sequence[str]
) -> list[Prefix]:
    """Append one piece of text to each prefix, and score all the new ids as one batch."""
    encoder = Encoder(predictor.vocab)
    extended = [_append_piece(encoder, *pair) for pair in zip(prefixes, pieces, strict=True)]
    caches = [list(prefix.cached_states) for prefix in extended]
    for stops in zip(*map(_get_cache_offsets, extended), strict=True):
        pending = []
        for prefix, cache, stop in zip(extended, caches, stops, strict=True):
            start = cache[-1].position - cache[0].position
            if ids := (prefix.stable_ids + prefix.unstable_ids)[start:stop]:
                pending.append((cache, ids))
        if pending:
            _prefill_caches(predictor, pending)
    return [_prune_cache(prefix, cache) for prefix, cache in zip(extended, caches, strict=True)]


def compute_end_log_probs(predictor: Predictor, prefixes: Sequence[Prefix]) -> list[float]:
    """Return the log-probability of `</s>` after each prefix."""
    state = predictor.concatenate_states([prefix.cached_states[-1].state for prefix in prefixes])
    return predictor.prefill(state, [[EOS]] * len(prefixes))[0]


def _append_piece(encoder: Encoder, prefix: Prefix, piece: str) -> Prefix:
    """Tokenize the suffix with `piece` appended, and drop the cached states that it invalidates."""
    suffix = prefix.suffix.append_text(piece)
    sentences = suffix.tokenize(encoder.vocab)
    ids = encoder.encode_sentences(sentences, end=False)
    fallback_log_prob = encoder.compute_fallback_log_prob(sentences, suffix.text)

    stable_length, new_suffix = suffix.remove_stable_text(encoder.vocab, sentences)
    stable, unstable = split_at_offset(sentences, stable_length)
    # If `new_suffix` starts a sentence, the `</s>` before it is stable too.
    ends_sentence = stable_length > 0 and not unstable[0]
    stable_count = len(encoder.encode_sentences(stable, end=ends_sentence))
    stable_fallback_log_prob = encoder.compute_fallback_log_prob(stable, suffix.text)
    return Prefix(
        prefix.get_valid_states(ids),
        new_suffix,
        stable_ids=(*prefix.stable_ids, *ids[:stable_count]),
        unstable_ids=tuple(ids[stable_count:]),
        stable_fallback_log_prob=prefix.stable_fallback_log_prob + stable_fallback_log_prob,
        unstable_fallback_log_prob=fallback_log_prob - stable_fallback_log_prob,
    )


def _get_cache_offsets(prefix: Prefix) -> tuple[int, int, int]:
    """Return the id offsets at which to cache a state, so that a long piece is scored only once.

    They are the suffix's start, `_RECENT_ID_COUNT` before its end, and its end. 0 means none.
    """
    scored_count = prefix.cached_states[-1].position - prefix.cached_states[0].position
    start, end = len(prefix.stable_ids), len(prefix.stable_ids) + len(prefix.unstable_ids)
    return (
        start if start - scored_count > _CACHE_INTERVAL else 0,
        end - _RECENT_ID_COUNT if end - scored_count > 2 * _RECENT_ID_COUNT else 0,
        end,
    )


def _prefill_caches(
    predictor: Predictor, rows: list[tuple[list[CachedState], tuple[int, ...]]]
) -> None:
    """Score each row's ids from its last cached state, and append the resulting state."""
    initial = predictor.concatenate_states([cache[-1].state for cache, _ in rows])
    totals, final = predictor.prefill(initial, [ids for _, ids in rows])
    for index, (cache, ids) in enumerate(rows):
        # Copy the row, so that a surviving hypothesis does not retain the whole batch's tensors.
        state = predictor.reorder_state(final, [index]) if len(rows) > 1 else final
        last = cache[-1]
        cache.append(CachedState(last.position + len(ids), last.log_prob + totals[index], state))


def _prune_cache(prefix: Prefix, cache: list[CachedState]) -> Prefix:
    """Return `prefix` with only the states of `cache` from which later steps may resume."""
    suffix_position = prefix.suffix_position
    kept = [next(cached for cached in reversed(cache) if cached.position <= suffix_position)]
    for cached, following in zip(cache, [*cache[1:], None], strict=True):
        is_recent = following is None or following.position > cache[-1].position - _RECENT_ID_COUNT
        is_due = cached.position - kept[-1].position >= _CACHE_INTERVAL
        if cached.position > suffix_position and (is_recent or is_due):
            kept.append(cached)
    dropped_count = kept[0].position - cache[0].position
    return replace(prefix, cached_states=tuple(kept), stable_ids=prefix.stable_ids[dropped_count:])
