from collections import Counter

import pytest
import torch
from torch.utils.data import DataLoader

from newslm import Corpus, SequenceDataset, Vocabulary, collate
from newslm.data import BOS, EOS, PAD, UNK
from newslm.training.batching import LABEL_DROPOUT, Batcher
from newslm.training.distributed import DistributedContext

VOCAB = Vocabulary.build([list("aaabbc")], min_count=1)
A, B, C = VOCAB.encode(list("abc"))


def convert_to_lists(dataset):
    return [(inputs.tolist(), targets.tolist()) for inputs, targets in dataset]


def test_targets_are_the_inputs_shifted_by_one():
    dataset = SequenceDataset([list("ab"), ["c", "</s>"]], VOCAB)
    assert convert_to_lists(dataset) == [([BOS, A, B], [A, B, EOS]), ([BOS, C, UNK], [C, UNK, EOS])]
    assert dataset[-1][1].tolist() == [C, UNK, EOS]
    with pytest.raises(IndexError):
        dataset[2]


def test_max_length_pads_short_sentences_and_splits_long_ones():
    assert convert_to_lists(SequenceDataset([list("a"), list("abca")], VOCAB, max_length=3)) == [
        ([BOS, A, PAD], [A, EOS, PAD]),
        ([BOS, A, B], [A, B, C]),
        ([C, A, PAD], [A, EOS, PAD]),
    ]


def test_a_plain_data_loader_feeds_the_model(toy_model, toy_data):
    batches = list(DataLoader(toy_data[0], batch_size=64, shuffle=True, collate_fn=collate))
    assert sum((targets != PAD).sum() for _, targets in batches) == toy_data[0].num_tokens
    assert toy_model().loss(*batches[0])[0].isfinite()


@pytest.mark.parametrize("context", ["sentence", "document", "stream"])
@pytest.mark.parametrize(("batch_tokens", "world_size"), [(5, 1), (100, 1), (100, 4), (10**6, 2)])
def test_an_epoch_contains_every_bigram_once(toy_data, context, batch_tokens, world_size):
    def count_bigrams(items):
        rows = (zip(i.flatten().tolist(), t.flatten().tolist(), strict=True) for i, t in items)
        return Counter(pair for item in rows for pair in item if pair[1] != PAD)

    ranks = [DistributedContext(rank, world_size) for rank in range(world_size)]
    shards = [
        list(Batcher(toy_data[0], context, batch_tokens, 0, t).iterate_epoch(1)) for t in ranks
    ]
    assert count_bigrams((b.inputs, b.targets) for shard in shards for b in shard) == count_bigrams(
        toy_data[0]
    )
    for parts in zip(*shards, strict=True):
        assert sum(part.token_fraction for part in parts) == pytest.approx(1)
        assert sum(part.targets.numel() for part in parts if part.token_fraction) <= batch_tokens


def test_stream_rows_continue_in_the_next_batch(toy_data):
    first, second, *_ = Batcher(toy_data[0], "stream", 128, 0).iterate_epoch(0)
    assert (first.continues_previous, second.continues_previous) == (False, True)
    last = first.targets[:, -1]
    assert torch.equal(second.inputs[:, 0], last.masked_fill(last == EOS, BOS))


def decode_segments(dataset, context):
    """Return the text between each two state resets of a single row."""
    batches = Batcher(dataset, context, 32, 0).iterate_epoch(0)
    targets = torch.cat([batch.targets[0] for batch in batches]).tolist()
    text = "".join(dataset.vocab.decode(targets)).replace("</s>", "")
    first, *middle, last = text.split("<pad>")
    return [*middle, last + first]  # the stream is circular


def test_a_segment_contains_only_adjacent_sentences():
    texts = ["あ。い。う。", "か。い。き。く。"] + [f"{n}。さ{n}。" for n in range(100)]
    corpus = Corpus.from_texts(texts, tokenizer="char").deduplicated()
    dataset = SequenceDataset(corpus, Vocabulary.build(corpus, min_count=1))
    segments = decode_segments(dataset, "document")
    assert all(any(text in document for document in texts) for text in segments)
    assert (
        1 <= sum(text.startswith("さ") for text in segments) <= 15
    )  # some segments start within a document
    assert sorted(decode_segments(dataset, "sentence")) == sorted(map("".join, corpus))


@pytest.mark.parametrize("skipped_tokens", [1, 100, 777])
def test_an_epoch_resumes_from_any_token_offset(toy_data, skipped_tokens):
    batches = Batcher(toy_data[0], "sentence", 128, 0).iterate_epoch(0, skipped_tokens)
    assert sum(batch.token_count for batch in batches) == toy_data[0].num_tokens - skipped_tokens


def test_singleton_characters_become_unknown_in_half_of_the_batches():
    sentences = [["あい", "う"]] * 40 + [[chr(0x4E00 + number)] for number in range(40)]
    dataset = SequenceDataset(sentences, Vocabulary.build(sentences))
    batches = Batcher(dataset, "sentence", 32, 0).iterate_epoch(0)
    counts = Counter(dataset.vocab.decode(torch.cat([b.targets.flatten() for b in batches])))
    assert 10 < counts["<unk>"] < 30
    assert counts["あい"] == counts["う"] == 40


@pytest.mark.parametrize("context", ["sentence", "document", "stream"])
def test_batches_carry_each_targets_label_or_zero(labeled_data, context):
    dataset = labeled_data[0]
    batcher = Batcher(dataset, context, 128, 0, label_ids=dataset.corpus.label_ids)
    batches = [batch for epoch in range(4) for batch in batcher.iterate_epoch(epoch)]
    targets = torch.cat([batch.targets.flatten() for batch in batches])
    label_ids = torch.cat([batch.label_ids.flatten() for batch in batches])
    for label_id, character in enumerate("球雨", 1):
        counts = Counter(label_ids[targets == dataset.vocab.encode([character])[0]].tolist())
        assert set(counts) == {0, label_id}
        assert counts[0] / counts.total() == pytest.approx(LABEL_DROPOUT, abs=0.06)


def test_labels_do_not_change_the_token_order(labeled_data):
    dataset = labeled_data[0]
    labeled = Batcher(dataset, "document", 128, 0, label_ids=dataset.corpus.label_ids)
    unlabeled = Batcher(dataset, "document", 128, 0)
    for first, second in zip(labeled.iterate_epoch(0), unlabeled.iterate_epoch(0), strict=True):
        assert torch.equal(first.targets, second.targets) and second.label_ids is None
