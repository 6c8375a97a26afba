"""Scoring does not change the host's allocator, and its memory does not grow with the input."""

import json
import platform

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="measures glibc's heap")

PROGRAM = """
import json, os, random
from newslm import LanguageModel, ModelConfig, Scorer, Vocabulary

def get_resident_megabytes():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

environment = dict(os.environ)
words = [f"語{index}" for index in range(3_000)]
config = ModelConfig(hidden_dim=64, num_layers=1, cutoffs=(100, 500, 1_500))
scorer = Scorer(LanguageModel(Vocabulary.build([words], min_count=1), config))
scorer.score([words[:9]])

# Each small batch has new tensor shapes, for which oneDNN would cache a kernel.
rng, sizes = random.Random(0), []
texts = ([*rng.choices(words, k=rng.randrange(60)), str(index)] for index in range(6_000))
for index, _ in enumerate(scorer.stream(texts, read_ahead=1_000)):
    if index % 1_000 == 999:
        sizes.append(get_resident_megabytes())

before = get_resident_megabytes()
blocks = [b"x" * 2**20 for _ in range(200)]
del blocks
retained = get_resident_megabytes() - before
print(json.dumps([retained, sizes[-1] - sizes[0], environment == dict(os.environ)]))
"""


def test_freed_memory_is_returned_and_a_stream_uses_constant_memory(python):
    retained, growth, environment_is_unchanged = json.loads(python("-c", PROGRAM))
    assert retained < 30
    assert growth < 15
    assert environment_is_unchanged
