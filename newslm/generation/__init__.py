"""`Sampler`: one decoding loop over a batch of hypotheses, with searches and constraints."""

from newslm.generation.sampler import Sampler
from newslm.generation.samples import Sample

__all__ = ["Sample", "Sampler"]
