"""The constraints that every sample satisfies, one class each."""

from newslm.config import SampleConfig
from newslm.generation.constraints.banned import BannedPhrases
from newslm.generation.constraints.base import Constraint, SoftConstraint
from newslm.generation.constraints.include import IncludedPhrases
from newslm.generation.constraints.length import MaxChars, MaxLength, MinLength
from newslm.generation.constraints.novelty import MaxCopied, NoveltyConstraint
from newslm.generation.constraints.punctuation import BalancedBrackets, StopAtPeriod
from newslm.generation.constraints.repetition import NoRepeatNgram, RepetitionPenalty
from newslm.generation.constraints.words import CanonicalTokenization, WordCompletion
from newslm.generation.ngram_index import NgramIndex
from newslm.generation.token_table import TokenTable
from newslm.model.fingerprints import Fingerprints

__all__ = ["Constraint", "SoftConstraint", "create_constraints"]

# In order of application.
CONSTRAINTS: list[type[Constraint]] = [
    RepetitionPenalty,
    BalancedBrackets,
    CanonicalTokenization,
    WordCompletion,
    IncludedPhrases,  # unmasks unknown tokens, and changes the text that MaxChars measures
    MinLength,
    MaxLength,
    MaxChars,
    BannedPhrases,
    NoRepeatNgram,
    MaxCopied,
    StopAtPeriod,  # reads whether the constraints above mask </s>
    NoveltyConstraint,
]


def create_constraints(
    config: SampleConfig,
    table: TokenTable,
    fingerprints: Fingerprints,
    avoid_index: NgramIndex | None,
) -> list[Constraint]:
    """Return the constraints that `config` enables."""
    constraints = (cls(config, table, fingerprints, avoid_index) for cls in CONSTRAINTS)
    return [constraint for constraint in constraints if constraint.is_enabled()]
