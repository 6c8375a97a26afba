"""The state of a shallow left-to-right parse, for a batch of sentences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from newslm.utils.arrays import Ints, Mask


class FeatureState(NamedTuple):
    """The last axis of every field is the batch. A history has its latest entry first."""

    words: Ints
    classes: Ints
    last_roles: Ints
    frame: Ints
    """The classes of the words outside noun phrases."""
    in_parentheses: Ints

    noun: Ints
    """The hash and `NounType` of the last noun outside parentheses."""
    compound: Ints
    """The hash of the current sequence of nouns."""
    compound_length: Ints
    """The number of content words in that sequence."""
    genitive: Ints
    """The noun that の links to that sequence."""

    argument: Ints
    """The hash of the last noun with its case particle, since the last predicate."""
    particles: Ints
    complement: Ints
    """Since the last predicate: 1 after an object, 2 after a quotation, and otherwise 0."""
    nominative: Ints
    """The `noun` with が that has no predicate yet."""
    topic: Ints
    """The first `noun` with は."""
    has_topic_particle: Ints
    has_attribution: Ints
    has_subject: Ints
    predicate: Ints
    """The last main predicate."""
    predicate_has_nominative: Ints

    content_words: Ints
    content_frequencies: Ints
    counters: Ints
    """The words that followed a number."""
    content_bigrams: Ints

    @classmethod
    def create_empty(cls, batch_size: int) -> "FeatureState":
        shapes = ((*_LEADING_AXES.get(name, ()), batch_size) for name in cls._fields)
        return cls(*(np.zeros(shape, np.int64) for shape in shapes))

    @classmethod
    def concatenate(cls, states: Sequence["FeatureState"]) -> "FeatureState":
        return cls(*(np.concatenate(fields, axis=-1) for fields in zip(*states, strict=True)))

    def select(self, indices: Ints) -> "FeatureState":
        return FeatureState(*[field.take(indices, -1) for field in self])

    def follows_role(self, roles: int) -> Mask:
        return self.last_roles & roles > 0


_LEADING_AXES = {
    "words": (2,),
    "classes": (4,),
    "frame": (5,),
    "noun": (2,),
    "particles": (3,),
    "nominative": (2,),
    "topic": (2,),
    "content_words": (8,),
    "content_frequencies": (8,),
    "counters": (4,),
    "content_bigrams": (12,),
}
