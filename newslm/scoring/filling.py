"""Proposing morphemes for a blank in a text."""

import math
import re

import numpy as np
import torch

from newslm.data.inputs import tokenize_prefix, tokenize_text
from newslm.inference import Predictor, Sequences, State
from newslm.inference.beam_search import advance_state, select_top_expansions
from newslm.scoring.encoding import Encoder
from newslm.utils.arrays import Floats
from newslm.utils.errors import NewslmError

MAX_FILLER_MORPHEMES = 3
MAX_FILLER_TOKENS = 8  # a rare word has one token per character
BEAM_WIDTH = 32
FIRST_STEP_PROPOSALS, LATER_STEP_PROPOSALS = 800, 200
RIGHT_CONTEXT_TOKENS = 4  # the tokens after the blank that count in a proposal's score


def split_at_blank(text: str) -> tuple[str, str]:
    """Return the text before the only blank, and the text after it."""
    if not isinstance(text, str):
        raise NewslmError(f"text must be one string with a blank (＿), not {text!r:.40}")
    # An ASCII underscore may be part of a name or a URL, so ＿ takes precedence.
    parts = re.split("＿+" if "＿" in text else "_+", text)
    if len(parts) != 2:
        raise NewslmError(
            f"text must have exactly one blank (＿), but {text!r:.40} has {len(parts) - 1}"
        )
    return parts[0], parts[1]


def propose_fillers(predictor: Predictor, before: str, after: str, count: int) -> list[str]:
    """Return up to `count` distinct fillers between `before` and `after`, most probable first."""
    vocab, encoder = predictor.vocab, Encoder(predictor.vocab)
    ids = encoder.encode_sentences(tokenize_prefix(vocab, before), end=False)
    _, state = predictor.prefill(predictor.start(), [ids])
    _, sentences = tokenize_text(vocab, after)
    right_ids = encoder.encode_sentences(sentences[:1], end=not after.strip())
    del right_ids[RIGHT_CONTEXT_TOKENS:]

    proposals = _search_fillers(predictor, state)
    sequences = Sequences.from_lists([ids + right_ids for ids in proposals])
    log_probs = np.add.reduceat(predictor.score(sequences, state), sequences.offsets[:-1])
    fillers: dict[str, None] = {}
    for index in np.argsort(-log_probs, kind="stable"):
        filler = vocab.join(vocab.decode(proposals[index]))
        if 1 <= len(vocab.tokenize(filler)) <= MAX_FILLER_MORPHEMES:
            fillers[filler] = None
        if len(fillers) == count:
            break
    return list(fillers)


def _search_fillers(predictor: Predictor, state: State) -> list[list[int]]:
    """Return the ids of the most probable continuations of one to three complete morphemes."""
    vocab = predictor.vocab
    is_reserved = torch.tensor([not text for text in vocab.texts], device=predictor.device)
    sequences, fillers = np.empty((1, 0), np.int64), []
    totals: Floats = np.zeros(1)
    for width in (FIRST_STEP_PROPOSALS, *[LATER_STEP_PROPOSALS] * (MAX_FILLER_TOKENS - 1)):
        scores = predictor.log_probs(state).masked_fill(is_reserved, -math.inf)
        beam_index = np.zeros(len(sequences), np.int64)
        rows, token_ids, row_totals = select_top_expansions(scores, totals, beam_index, width)
        sequences = np.column_stack([sequences[rows], token_ids])
        is_valid, ends_word = row_totals > -math.inf, ~vocab.continuation_mask[sequences]
        fillers += sequences[is_valid & ends_word[:, -1]].tolist()
        beam = np.flatnonzero(is_valid & (ends_word.sum(1) < MAX_FILLER_MORPHEMES))[:BEAM_WIDTH]
        if not len(beam):
            break
        sequences, totals = sequences[beam], row_totals[beam]
        state = advance_state(predictor, state, rows[beam], token_ids[beam])
    return fillers
