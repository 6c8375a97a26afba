"""One attempt of the default search: a particle filter over partial sentences.

Each hypothesis (particle) draws several next tokens from the model. The rerankers weight these
proposals, and resampling keeps `candidates` of them. Only the rerankers change a weight, so the
result is a sample of the model's distribution, not its mode. They remove errors, and among
correct sentences they prefer short ones without frequent phrases.
"""

import numpy as np

from newslm.data import EOS
from newslm.generation.distribution import NextTokenDistribution
from newslm.generation.hypotheses import Expansions, HypothesisBatch
from newslm.generation.rerankers import RERANKERS, Costs, Proposals, RerankerContext
from newslm.generation.rerankers.base import HARD_PENALTY
from newslm.generation.rerankers.length import draw_target_lengths
from newslm.generation.search.proposals import Draws, WordResolver, draw_tokens
from newslm.generation.search.resampling import select_by_priority
from newslm.model.features.extraction import FeatureExtractor
from newslm.model.features.pos_tags import Role
from newslm.model.features.state import FeatureState
from newslm.utils.arrays import Floats, Ints, Mask

# A sample's particles are resampled in groups with different openings, because the particles of
# one group soon share their subject. More groups would favor the openings that are easy to finish.
_GROUP_SIZE, _MAX_GROUP_COUNT = 8, 4
_DRAWS_PER_PARTICLE, _MIN_DRAWS_PER_SAMPLE = 8, 32
_MAX_ENDINGS_PER_STEP = 2  # for each group
_PRIOR_SCORE_WEIGHT = 0.7  # in a hypothesis's score, beside a weight of 1 for its errors
_PRUNING_MARGIN = 2.0  # below the best finished score, which only rewards could make up
_RECENT_WORDS = 200  # of a sample, which character fallback may reproduce
# Word categories: a proposal has the last one whose role it has.
_CATEGORY_ROLES = Role.NOMINAL, Role.CONTENT, Role.NUMBER, Role.PARTICLE, Role.PREDICATE


class ParticleFilter:
    """Holds the weights of one attempt. Its arrays have one entry for each hypothesis."""

    def __init__(self, context: RerankerContext, included_words: list[list[str]]) -> None:
        self._context, statistics, samples = context, context.statistics, context.samples
        self._rerankers = [reranker_class(context) for reranker_class in RERANKERS]
        recent_words = {sample.words[-_RECENT_WORDS:]: None for sample in samples}
        self._resolver = WordResolver(statistics, [*recent_words, *included_words])
        prefixes = {sample.sentence_prefix for sample in samples}
        states = {prefix: statistics.parse_prefix(prefix) for prefix in prefixes}
        self._state = FeatureState.concatenate([states[s.sentence_prefix] for s in samples])
        self._log_weights: Floats = np.zeros(len(samples))
        self._scores: Floats = np.zeros(len(samples))
        self._remaining_chars = draw_target_lengths(context)
        particle_count = context.config.candidates or 1
        self._group_count = min(_MAX_GROUP_COUNT, -(-particle_count // _GROUP_SIZE))
        self._group_size = -(-particle_count // self._group_count)
        self._groups = np.arange(len(samples)) * self._group_count
        # Up to its first content word, a group has one particle, so that this word follows the
        # model's distribution. An earlier sentence has determined the subject already.
        self._is_opening = np.array([s.words == s.sentence_prefix for s in samples])
        # For each (sample, category): the sum of exp(-error) over the draws, and their number.
        # The initial values smooth the first steps, as eight draws with exp(-error) = 0.5 would.
        shape = len(samples), len(_CATEGORY_ROLES) + 1
        self._acceptance = np.full(shape, 4.0), np.full(shape, 8.0)
        self.best_scores = np.full(len(samples), -np.inf)
        """Of each sample's finished hypotheses. The search updates it."""

    def expand_hypotheses(
        self, hypotheses: HypothesisBatch, distribution: NextTokenDistribution
    ) -> Expansions:
        config, rng = self._context.config, self._context.rng
        draw_count = _MIN_DRAWS_PER_SAMPLE * len(self.best_scores) // len(hypotheses)
        draw_count = min(max(draw_count, _DRAWS_PER_PARTICLE), _MIN_DRAWS_PER_SAMPLE)
        draws = draw_tokens(distribution, hypotheses.sample_index, config, draw_count, rng)
        if not len(draws.rows):
            return Expansions(draws.rows, draws.token_ids, draws.log_probs, draws.log_probs)
        proposals, is_valid = self._create_proposals(hypotheses, draws)
        costs = Costs(*np.zeros((3, len(draws.rows))))
        for reranker in self._rerankers:
            reranker.add_costs(proposals, costs)
        costs.error = np.where(is_valid, costs.error, HARD_PENALTY)

        # The draws of non-words are left out of the total, as if they had been drawn again.
        rows, valid_counts = draws.rows, draws.counts * is_valid
        draw_fractions = draws.counts / np.maximum(np.bincount(rows, valid_counts), 1)[rows]
        baseline = self._update_baseline(proposals, costs.error, valid_counts)
        log_weights = self._log_weights[rows] + np.log(draw_fractions)
        log_weights -= costs.error - baseline + costs.prior
        scores = self._scores[rows] - costs.error - _PRIOR_SCORE_WEIGHT * costs.prior

        is_end = draws.token_ids == EOS
        can_win = scores > self.best_scores[proposals.sample_index] - _PRUNING_MARGIN
        kept = self._resample(
            proposals,
            np.flatnonzero(can_win & ~is_end),
            log_weights,
            costs.lookahead,
            scores,
            hypotheses.step,
        )
        self._advance_rows(proposals, kept)
        selected = np.concatenate([kept, np.flatnonzero(is_end)])
        return Expansions(
            rows[selected], draws.token_ids[selected], draws.log_probs[selected], scores[selected]
        )

    def _create_proposals(
        self, hypotheses: HypothesisBatch, draws: Draws
    ) -> tuple[Proposals, Mask]:
        rows, token_ids, table = draws.rows, draws.token_ids, hypotheses.table
        words, is_valid = self._resolver.resolve_words(hypotheses, rows, token_ids)
        depths = hypotheses.bracket_depth[rows] + table.depth_changes[token_ids]
        is_final = table.is_terminator[token_ids] & (depths == 0)
        is_final |= (token_ids == EOS) & ~table.is_terminator[hypotheses.last_token_id[rows]]
        proposals = Proposals(
            rows,
            hypotheses.sample_index[rows],
            token_ids,
            draws.adjusted_log_probs,
            ~table.is_continuation[token_ids],
            FeatureExtractor(self._state.select(rows), words, is_final),
            self._remaining_chars[rows] - self._context.statistics.char_counts[token_ids],
        )
        return proposals, is_valid

    def _update_baseline(self, proposals: Proposals, errors: Floats, counts: Ints) -> Floats:
        """Return the running soft minimum of the errors in each proposal's word category.

        Subtracting it keeps the categories in the model's proportions. Otherwise the filter
        would prefer numbers and punctuation, whose errors are lower than those of content words.
        """
        features = proposals.features
        categories = np.zeros(len(errors), np.int64)
        for category, role in enumerate(_CATEGORY_ROLES, 1):
            categories[features.word.has_role(role)] = category
        indices = proposals.sample_index, categories
        counts = counts * ~features.is_final
        accepted, total = self._acceptance
        np.add.at(accepted, indices, counts * np.exp(-errors))
        np.add.at(total, indices, counts.astype(np.float64))
        applies = ~features.is_final & (proposals.remaining_chars > 0) & proposals.ends_word
        baseline: Floats = np.log(total / accepted)[indices] * applies
        return baseline

    def _resample(
        self,
        proposals: Proposals,
        indices: Ints,
        log_weights: Floats,
        lookahead: Floats,
        scores: Floats,
        step: int,
    ) -> Ints:
        """Return those of the proposals at `indices` that continue, and store their weights."""
        rng, rows = self._context.rng, proposals.rows[indices]
        is_ending = proposals.features.is_final[indices]
        # At step 0, each survivor of a sample's only row starts a group.
        is_opening = (self._is_opening[rows] | (step == 0)) & ~is_ending
        estimates = (log_weights - lookahead)[indices]
        # Gumbel noise samples in proportion to the weights; exponential noise is priority sampling.
        noise = np.where(is_opening, rng.gumbel(size=len(rows)), rng.exponential(size=len(rows)))
        capacities = np.where(is_opening, 1 if step else self._group_count, self._group_size)
        # Terminators compete only with each other, because they have the end-of-sentence costs.
        survivors, ranks, thresholds = select_by_priority(
            np.where(is_ending, scores[indices], estimates + noise),
            2 * self._groups[rows] + is_ending,
            np.where(is_ending, _MAX_ENDINGS_PER_STEP, capacities),
        )
        kept: Ints = indices[survivors]
        corrections = np.maximum(thresholds - estimates[survivors], 0)
        self._log_weights = log_weights[kept] + corrections * ~(is_opening | is_ending)[survivors]
        self._groups = self._groups[rows[survivors]] + ranks * is_opening[survivors]
        self._scores = scores[kept]
        return kept

    def _advance_rows(self, proposals: Proposals, kept: Ints) -> None:
        features, ends_word = proposals.features, proposals.ends_word[kept]
        state, word = features.state.select(kept), features.word.select(kept)
        self._state = FeatureExtractor(state, word, features.is_final[kept]).compute_next_state()
        if not ends_word.all():
            pairs = zip(self._state, state, strict=True)
            self._state = FeatureState(*(np.where(ends_word, new, old) for new, old in pairs))
        self._remaining_chars = proposals.remaining_chars[kept]
        is_topical = word.has_role(Role.CONTENT | Role.NUMBER) | ~ends_word
        self._is_opening = self._is_opening[proposals.rows[kept]] & ~is_topical
        for reranker in self._rerankers:
            reranker.keep_proposals(kept)
