"""The search algorithms, which choose the next token of each hypothesis."""

from newslm.generation.search.base import Search
from newslm.generation.search.beam import BeamSearch
from newslm.generation.search.multinomial import MultinomialSampling
from newslm.generation.search.sequential_monte_carlo import SequentialMonteCarlo

__all__ = ["BeamSearch", "MultinomialSampling", "Search", "SequentialMonteCarlo"]
