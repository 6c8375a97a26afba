"""Hashed features of a batch of sentences, extracted one word at a time.

Building an index and scoring a hypothesis use this same code. Stored indexes depend on each
feature's hash, including its salt: never change or reuse one.
"""

from typing import NamedTuple

import numpy as np

from newslm.model.features.pos_tags import Role
from newslm.model.features.state import FeatureState
from newslm.model.features.words import END, WordFeatures, hash_text
from newslm.utils.arrays import Ints, Mask

_MULTIPLIER = np.int64(0x61C8864680B583EB)
_ATTRIBUTIONS = np.array([hash_text("よる"), hash_text("よれ")])  # によると and によれば
_QUOTATIVE, _CLOSING_QUOTE, _COMMA = map(hash_text, "と」、")


def combine_hashes(first: Ints, *others: Ints | int) -> Ints:
    """Return one order-dependent hash of several."""
    for other in others:
        first = first * _MULTIPLIER + other
    return first


def hash_word_pairs(first: Ints, second: Ints) -> Ints:
    """Return the order-independent key of two content words in one sentence."""
    return first * second + first + second


class Feature(NamedTuple):
    keys: Ints
    is_active: Mask
    """In which sentences the current word completes this feature."""


class CountedFeature(NamedTuple):
    """A feature whose count is compared with the count of its predicate, `context_keys`."""

    keys: Ints
    context_keys: Ints
    is_active: Mask


class FeatureExtractor:
    """The features that each sentence in `state` gains from its next `word`.

    `is_final` marks the words that end their sentence: a terminator outside brackets, or `END`.
    """

    def __init__(self, state: FeatureState, word: WordFeatures, is_final: Mask) -> None:
        self.state, self.word, self.is_final = state, word, is_final
        self.is_content, self.is_nominal = word.has_role(Role.CONTENT), word.has_role(Role.NOMINAL)
        is_verb = word.has_role(Role.PREDICATE)
        # In 発表する and 学生だ, the predicate consists of the previous noun and this word.
        includes_noun = is_verb & ~self.is_content & state.follows_role(Role.VERBAL_NOUN)
        includes_noun |= word.has_role(Role.AUXILIARY) & state.follows_role(Role.NOMINAL)
        self.is_predicate = is_verb | includes_noun
        self.is_main_predicate = includes_noun | is_verb & (self.is_content | (state.argument != 0))
        self._has_argument = self.is_predicate & (state.argument != 0)
        self._is_light_verb = self.is_main_predicate & ~self.is_content & ~includes_noun
        self.is_case_particle = word.has_role(Role.PARTICLE) & state.follows_role(
            Role.NOMINAL | Role.CLOSE_PARENTHESIS
        )
        self.bigram = combine_hashes(word.word_hash, state.words[0])
        self._predicate = np.where(
            includes_noun, combine_hashes(state.words[0], word.word_hash), word.word_hash
        )
        self._is_attribution = (word.word_hash == _ATTRIBUTIONS[:, None]).any(0)
        self._is_frame_word = ~word.has_role(Role.NOMINAL | Role.LINK)
        # All numbers are equivalent inside a compound.
        element = np.where(word.has_role(Role.NUMBER), word.class_hash, word.word_hash)
        self._compound = combine_hashes(state.compound, element) * self.is_nominal

        # A noun with が belongs to the next predicate. A topic belongs to the last one, which is
        # known only at the end of the sentence.
        has_nominative, has_topic = state.nominative[0] != 0, state.topic[0] != 0
        self._ends_topic = (
            is_final & (state.words[0] != 0) & has_topic & (state.predicate_has_nominative == 0)
        )
        self.may_take_topic = self.is_main_predicate & has_topic & ~has_nominative
        self._completes_subject = self._ends_topic | self.is_main_predicate & has_nominative
        self._subject = np.where(has_nominative & ~is_final, state.nominative, state.topic)
        self._subject_predicate = np.where(is_final, state.predicate, self._predicate)

    def extract_features(self) -> dict[str, Feature]:
        """Return the features of which an index stores only the presence."""
        state, word, always = self.state, self.word, np.ones(len(self.bigram), np.bool_)
        in_compound = state.compound != 0
        ends_compound = in_compound & ~self.is_nominal
        is_modified = self.is_content & self.is_nominal
        is_modified &= state.follows_role(Role.PREDICATE | Role.AUXILIARY)
        is_end = self.is_final | (word.word_hash == END)
        class_bigram = combine_hashes(word.class_hash, state.classes[0])
        class_trigram = combine_hashes(class_bigram, state.classes[1])
        frame_4gram = combine_hashes(word.class_hash, *state.frame[:3])
        unsalted: dict[str, tuple[int, tuple[Ints, ...], Mask]] = {
            "word_after_class": (2, (word.word_hash, state.classes[0]), always),
            "class_trigram": (3, (class_trigram,), always),
            "class_5gram": (4, (class_trigram, *state.classes[2:]), always),
            "frame_4gram": (6, (frame_4gram,), self._is_frame_word),
            "frame_6gram": (7, (frame_4gram, *state.frame[3:]), self._is_frame_word),
            "compound_prefix": (8, (self._compound,), in_compound & self.is_nominal),
            "genitive": (
                10,
                (state.genitive, state.words[0]),
                ends_compound & (state.genitive != 0),
            ),
            "modified_noun": (11, (state.predicate, word.word_hash), is_modified),
            "subject": (12, (self._subject[0], self._subject_predicate), self._completes_subject),
            "final_class_bigram": (14, (class_bigram,), is_end),
            "final_class_trigram": (16, (class_trigram,), is_end),
            "argument": (-1, (state.argument, self._predicate), self._has_argument),
        }
        return {
            name: Feature(combine_hashes(*parts, salt), is_active)
            for name, (salt, parts, is_active) in unsalted.items()
        }

    def extract_counted_features(self) -> dict[str, CountedFeature]:
        """Return the features that describe which arguments a predicate takes."""
        state, predicate = self.state, self._predicate
        predicate_keys = combine_hashes(predicate, 20)

        def create_feature(value: Ints, salt: int, is_active: Mask) -> CountedFeature:
            return CountedFeature(combine_hashes(value, predicate, salt), predicate_keys, is_active)

        return {
            "subject_type": CountedFeature(
                combine_hashes(self._subject[1], self._subject_predicate, 21),
                combine_hashes(self._subject_predicate, 22),
                self._completes_subject,
            ),
            "last_particle": create_feature(state.particles[0], 23, self._has_argument),
            "complement": create_feature(state.complement, 26, self.is_main_predicate),
        }

    def find_paired_words(self) -> Mask:
        """Mark the entries of `state.content_words` that are outside this word's compound."""
        content_words = self.state.content_words
        is_outside = np.arange(len(content_words))[:, None] >= self.state.compound_length
        is_paired: Mask = (content_words != 0) & is_outside & self.is_content
        return is_paired

    def detect_violations(self) -> dict[str, Mask]:
        """Return the violations of rules that hold for any corpus."""
        state, word_hash = self.state, self.word.word_hash
        has_extra_subject = state.nominative[0] | state.topic[0] * state.predicate_has_nominative
        is_dangling = (state.argument != 0) & state.follows_role(Role.PARTICLE)
        is_dangling |= state.follows_role(Role.LINK) | (state.words[0] == _COMMA)
        return {
            "repeated_word": (state.content_words == word_hash).any(0),
            "repeated_bigram": (state.content_bigrams == self.bigram).any(0),
            "repeated_counter": (state.counters == word_hash).any(0)
            & state.follows_role(Role.NUMBER),
            "repeated_particle": (state.particles == word_hash).any(0) & self.is_case_particle,
            "repeated_attribution": self._is_attribution & (state.has_attribution != 0),
            "second_topic": self.word.has_role(Role.TOPIC) & (state.has_topic_particle != 0),
            "light_verb": self._is_light_verb,  # such as ある and なる, which accept any noun
            "copula": self.is_main_predicate & self.word.has_role(Role.AUXILIARY),
            "missing_subject": self.is_final & (state.has_subject == 0),
            "extra_subject": self.is_final & (has_extra_subject != 0),
            "missing_predicate": self.is_final & is_dangling,
        }

    def compute_next_state(self) -> FeatureState:
        state, word = self.state, self.word
        word_hash, is_content, is_case_particle = (
            word.word_hash,
            self.is_content,
            self.is_case_particle,
        )
        is_main, keeps_arguments = self.is_main_predicate, ~self.is_predicate
        follows_noun = state.follows_role(Role.NOMINAL | Role.PUNCTUATION)
        is_nominative = word.has_role(Role.NOMINATIVE) & follows_noun
        is_topic = word.has_role(Role.TOPIC) & follows_noun
        is_quotative = (word_hash == _QUOTATIVE) & (
            state.follows_role(Role.PREDICATE | Role.AUXILIARY) | (state.words[0] == _CLOSING_QUOTE)
        )
        complement = word.has_role(Role.OBJECT) + 2 * is_quotative
        argument = combine_hashes(state.noun[0], word_hash)
        is_counter = state.follows_role(Role.NUMBER) & ~word.has_role(Role.NUMBER)
        in_parentheses = state.in_parentheses | word.has_role(Role.OPEN_PARENTHESIS)
        is_head_noun = self.is_nominal & (state.in_parentheses == 0)
        return FeatureState(
            words=_push_history(state.words, word_hash),
            classes=_push_history(state.classes, word.class_hash),
            last_roles=word.roles,
            frame=_push_history(state.frame, word.class_hash, self._is_frame_word),
            in_parentheses=in_parentheses * ~word.has_role(Role.CLOSE_PARENTHESIS),
            noun=np.where(is_head_noun, (word_hash, word.noun_type), state.noun),
            compound=self._compound,
            compound_length=(state.compound_length + is_content) * self.is_nominal,
            genitive=np.where(
                word.has_role(Role.LINK), state.noun[0], state.genitive * self.is_nominal
            ),
            argument=np.where(is_case_particle, argument, state.argument * keeps_arguments),
            particles=_push_history(state.particles, word_hash, is_case_particle) * keeps_arguments,
            complement=np.where(complement, complement, state.complement * keeps_arguments),
            nominative=np.where(is_nominative, state.noun, state.nominative * ~is_main),
            topic=np.where(is_topic & (state.topic[0] == 0), state.noun, state.topic),
            has_topic_particle=state.has_topic_particle | word.has_role(Role.TOPIC),
            has_attribution=state.has_attribution | self._is_attribution,
            has_subject=state.has_subject | is_nominative | is_topic,
            predicate=np.where(is_main, self._predicate, state.predicate),
            predicate_has_nominative=np.where(
                is_main, state.nominative[0] != 0, state.predicate_has_nominative
            ),
            content_words=_push_history(state.content_words, word_hash, is_content),
            content_frequencies=_push_history(
                state.content_frequencies, word.frequency, is_content
            ),
            counters=_push_history(state.counters, word_hash, is_counter),
            content_bigrams=_push_history(state.content_bigrams, self.bigram, is_content),
        )


def _push_history(history: Ints, entry: Ints, condition: Mask | None = None) -> Ints:
    pushed = np.concatenate([entry[None], history[:-1]])
    return pushed if condition is None else np.where(condition, pushed, history)
