"""Incremental scoring equals scoring the whole text, however the text is split."""

import copy
import random
from itertools import pairwise

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from newslm import Corpus, NewslmError, Scorer, SequenceDataset, TrainConfig, Trainer, Vocabulary
from tests.small_models import CONTEXTS, create_random_model

# Words, partial words, and the characters that affect sentence splitting or normalization.
PARTS = [
    *["首相", "は", "新型コロナウイ", "ルス", "感染", "者", "が", "増え", "た", "述べ"],
    *["と", "って", "緊急事態", "大谷", "もも", "𠮷"],
    *'。。。、！?.「「」」（)『』"\n ',
    *["ﾏｽｸ", "ﾊ", "ﾟ", "New", " York", "1", "20", ",", "\u200b", "た。", "Yahoo!", "😀"],
    *["モーニング娘。", "95%．", "Yahoo! JAPAN", "⽇", "葛\U000e0100"],
]
TOKENIZER_OPTIONS = {
    "mecab": {},
    "folded": {"fold_digits": True},
    "char": {"tokenizer": "char"},
    "pre-tokenized": {},
}


@pytest.fixture(scope="module")
def vocabularies(news):
    corpora = {
        name: Corpus.from_texts(news, **options) for name, options in TOKENIZER_OPTIONS.items()
    }
    corpora["pre-tokenized"] = Corpus.from_morphemes(corpora["pre-tokenized"])
    return {name: Vocabulary.build(corpus, min_count=2) for name, corpus in corpora.items()}


@pytest.fixture(scope="module", params=TOKENIZER_OPTIONS)
def vocab(request, vocabularies):
    return vocabularies[request.param]


def advance_through(scorer, pieces, context=""):
    state = scorer.start(context)
    for piece in pieces:
        (state,) = scorer.advance([state], [piece])
    return state


def split_randomly(text, rng, max_length):
    offsets = [0]
    while offsets[-1] < len(text):
        offsets.append(offsets[-1] + rng.randint(0, max_length))
    return [text[start:stop] for start, stop in pairwise(offsets)]


def approximate_log_prob(expected):
    return pytest.approx(expected, rel=1e-5, abs=1e-3)


@pytest.mark.parametrize("context", CONTEXTS)
def test_any_split_sums_to_the_score_of_the_whole_text(vocab, context):
    scorer = Scorer(create_random_model(vocab, context=context, num_layers=1, copy_window=16))

    @settings(max_examples=12, deadline=None, derandomize=True, database=None)
    @given(st.lists(st.sampled_from(PARTS), min_size=8, max_size=40), st.integers(0, 999))
    def check_totals(parts, seed):
        before, *pieces = split_randomly("".join(parts), random.Random(seed), max_length=6)
        text, state = "".join(pieces), advance_through(scorer, pieces, before)
        (alone,) = scorer.score(before, end=False)
        for end, total in (False, state.log_prob), (True, *scorer.finish([state])):
            (whole,) = scorer.score(before + text, end=end)
            assert total == approximate_log_prob(whole.log_prob - alone.log_prob)
            assert total == approximate_log_prob(
                scorer.score(text, context=before, end=end)[0].log_prob
            )

    check_totals()


LONG_TEXTS = {
    "sentences": "首相は「協力を求める。」と述べた。感染者が増えた。" * 100,
    "no terminators": "新型コロナウイルスの感染者が東京 大阪で1,200人増えて" * 100,
    "one unmatched bracket": "首相は「" + "感染者が増えた。" * 300,
    "one unmatched quote": '首相は"' + "感染者が増えた。" * 300,
    "unmatched brackets": "(感染者が増えた。" * 270,
    "long quotations": ("知事は「" + "休業を求めた。" * 80 + "」と述べた。") * 4,
    "straight quotes": ('"' + "休業を求めた。" * 90 + '"と"述べ。た"。') * 4,
}


@pytest.mark.parametrize("kind", LONG_TEXTS)
def test_the_cost_of_a_step_is_bounded_in_a_long_text(vocab, kind, monkeypatch, scored_id_counts):
    model = create_random_model(vocab, context="document", num_layers=1, copy_window=16)
    scorer, text = Scorer(model), LONG_TEXTS[kind]
    *pieces, last_piece = split_randomly(text, random.Random(0), max_length=80)
    state, tokenized_lengths, spans = advance_through(scorer, pieces), [], Vocabulary.get_spans

    def record_spans(self, text):
        tokenized_lengths.append(len(text))
        return spans(self, text)

    with monkeypatch.context() as patch:
        patch.setattr(Vocabulary, "get_spans", record_spans)
        (state,) = scorer.advance([state], [last_piece])
    max_length = 300 if kind.startswith(("sentences", "one unmatched")) else 1500
    assert 0 < sum(tokenized_lengths) < max_length < len(text)
    assert 0 < sum(scored_id_counts) < 2.5 * len(text)
    assert scorer.finish([state]) == approximate_log_prob([scorer.score(text)[0].log_prob])


def test_states_branch_and_advance_in_one_batch_without_mutation(fallback_model):
    scorer = Scorer(fallback_model)
    first, second = (
        scorer.start("東京で新型コロナウイ"),
        advance_through(scorer, ["知事は「休業。", "協力"]),
    )
    states, pieces = [first, second, first, first], ["ルスの感染者", "」と", "", "ンド"]
    batched = scorer.advance(states, pieces)
    separate = [scorer.advance([s], [piece])[0] for s, piece in zip(states, pieces, strict=True)]
    assert scorer.finish(batched) == approximate_log_prob(
        [scorer.finish([state])[0] for state in separate]
    )
    assert len({round(state.log_prob, 3) for state in batched}) == 4
    assert first.log_prob == batched[2].log_prob == 0
    with pytest.raises(AttributeError):
        first.log_prob = 1
    assert scorer.advance([], []) == scorer.finish([]) == []


def test_extending_the_last_word_does_not_rescore_the_context(fallback_model, scored_id_counts):
    scorer = Scorer(fallback_model)
    state = scorer.start("政府はマスクを配り、" * 30 + "新型コロナウイ")
    scored_id_counts.clear()
    scorer.advance([state], ["ルス"])
    assert 0 < sum(scored_id_counts) < 12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s, state: s.start(["首相", "は"]), "context must be one string"),
        (lambda s, state: s.advance(state, ["首相"]), "wrap a single item in a list"),
        (lambda s, state: s.advance([state, state], "首相"), "wrap a single item in a list"),
        (lambda s, state: s.advance([state], ["首相", "知事"]), "one piece for each state"),
        (lambda s, state: s.advance([state], [["首相"]]), "each item of pieces must be a str"),
        (lambda s, state: s.advance([state], ["\ud800"]), "surrogate"),
        (lambda s, state: s.finish([None]), "must be a TextState"),
    ],
)
def test_invalid_input_raises_a_specific_error(overfit_model, call, message):
    scorer = Scorer(overfit_model)
    with pytest.raises(NewslmError, match=message):
        call(scorer, scorer.start())


def test_a_state_of_another_model_is_rejected(overfit_model):
    other = Scorer(create_random_model(overfit_model.vocab))
    with pytest.raises(NewslmError, match="of another model"):
        other.finish([Scorer(overfit_model).start()])


def run_trainer(model, news):
    config = TrainConfig(epochs=1, progress=False, device="cpu")
    Trainer(model, config).fit(SequenceDataset(Corpus.from_texts(news), model.vocab))


def run_optimizer_step(model, news):
    ids = torch.tensor([model.vocab.encode(model.vocab.tokenize(news[0]))])
    model.loss(ids[:, :-1], ids[:, 1:])[0].backward()
    torch.optim.Adam(model.parameters(), fused=True).step()


def load_other_weights(model, news):
    model.load_state_dict({name: tensor / 2 for name, tensor in model.state_dict().items()})


@pytest.mark.parametrize("update_weights", [run_trainer, run_optimizer_step, load_other_weights])
def test_a_state_from_before_a_weight_update_is_rejected(overfit_model, news, update_weights):
    scorer = Scorer(copy.deepcopy(overfit_model))
    stale = advance_through(scorer, ["政府は"])
    update_weights(scorer.model, news)
    fresh = advance_through(scorer, ["政府は"])
    with pytest.raises(NewslmError, match="before the model's weights changed"):
        scorer.advance([fresh, stale], ["マスク"] * 2)
    with pytest.raises(NewslmError, match="before the model's weights changed"):
        scorer.finish([stale])
    assert scorer.finish([fresh]) == approximate_log_prob([scorer.score("政府は")[0].log_prob])


def test_a_state_survives_operations_that_leave_the_weights_unchanged(overfit_model, tmp_path):
    scorer = Scorer(copy.deepcopy(overfit_model))
    state = advance_through(scorer, ["政府は"])
    expected = scorer.finish([state])
    scorer.model.train().eval().to("cpu").save(tmp_path / "model")
    assert Scorer(scorer.model).finish([state]) == expected
