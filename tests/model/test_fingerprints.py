import numpy as np

from newslm.model.fingerprints import Fingerprints


def draw_hashes(seed, count):
    return np.random.default_rng(seed).integers(-(2**63), 2**63, count)


def test_members_are_found_and_one_percent_of_others():
    fingerprints = Fingerprints.from_list(Fingerprints().union(draw_hashes(0, 500)).to_list())
    assert fingerprints.contains(draw_hashes(0, 500)).all()
    assert 0.007 < fingerprints.contains(draw_hashes(1, 50_000)).mean() < 0.013


def test_many_updates_keep_all_members_and_few_false_positives():
    fingerprints = Fingerprints()
    for seed in range(30):
        fingerprints = fingerprints.union(draw_hashes(seed, 100))
    assert all(fingerprints.contains(draw_hashes(seed, 100)).all() for seed in range(30))
    assert fingerprints.contains(draw_hashes(99, 50_000)).mean() < 0.06
