"""From sources to a `Corpus`, and from morphemes to ids. Nothing here imports torch."""

from newslm.backends.frames import is_in_memory
from newslm.backends.labels import MissingLabelColumnError
from newslm.backends.records import TextRecord
from newslm.data.corpus import Corpus, hash_sentence
from newslm.data.entries import BOS, EOS, PAD, RESERVED, UNK
from newslm.data.records import iter_texts, read_records
from newslm.data.report import CorpusStats, stats
from newslm.data.sources import Sources
from newslm.data.vocabulary import Vocabulary

__all__ = [
    "BOS",
    "EOS",
    "PAD",
    "RESERVED",
    "UNK",
    "Corpus",
    "CorpusStats",
    "MissingLabelColumnError",
    "Sources",
    "TextRecord",
    "Vocabulary",
    "hash_sentence",
    "is_in_memory",
    "iter_texts",
    "read_records",
    "stats",
]
