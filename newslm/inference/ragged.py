"""The forward pass for scoring on the CPU, over concatenated sequences without padding.

It gives the results of `Network.forward`, within float32 rounding. It is faster because the
products that depend only on a token and its label are computed once for each distinct pair.
"""

import torch

from newslm.inference.parallel import get_worker_count, run_tasks
from newslm.inference.ragged_lstm import RaggedLstm
from newslm.inference.ragged_pointer import RaggedPointer
from newslm.inference.sequences import RaggedBatch
from newslm.model.kernels.memory import allocate_buffer, split_range
from newslm.model.network import Network
from newslm.model.state import LayerState, ModelState
from newslm.utils.arrays import Floats


def score_ragged_batch(model: Network, batch: RaggedBatch) -> tuple[Floats, ModelState]:
    """Return the log-probability of each target, and the final state of the last sequence."""
    token_count = len(batch.targets)
    targets, label_ids = torch.tensor(batch.targets).long(), torch.tensor(batch.label_ids)
    pair_ids, pair_labels, codes = model.find_distinct_inputs(torch.tensor(batch.inputs), label_ids)
    embeddings = model.embed_tokens(pair_ids, pair_labels)

    x, layer_states = embeddings, []
    for depth, (layer, initial) in enumerate(zip(model.layers, batch.states.layers, strict=True)):
        initial = LayerState(*(tensor[batch.state_rows] for tensor in initial))
        lstm = RaggedLstm(layer.lstm_weights, layer.norm(x), None if depth else codes.numpy())
        outputs, final = lstm.run_sequences(batch.starts, batch.stops, initial)
        x = outputs.add_(x) if layer.residual else outputs
        layer_states.append(final)

    feature_dim = model.output.weight.shape[1]
    shortcuts = model.compute_shortcuts(embeddings, pair_labels)
    features = x if x.shape[1] == feature_dim else allocate_buffer(x, token_count, feature_dim)
    log_probs = x.new_empty(token_count)
    pointer = None if model.copy_head is None else RaggedPointer(model.copy_head, batch)

    def score_tokens(tokens: slice) -> None:
        for rows in split_range(tokens.stop, start=tokens.start):
            shortcut = 0 if shortcuts is None else shortcuts.index_select(0, codes[rows])
            torch.add(model.project_hidden(x[rows]), shortcut, out=features[rows])
            if pointer is not None:
                pointer.store_projections(rows, features[rows])
        log_probs[tokens] = model.output.score_targets(
            features[None, tokens], targets[None, tokens], label_ids[None, tokens], False
        )[0]

    run_tasks(score_tokens, split_range(token_count, -(-token_count // get_worker_count())))
    cache = None if pointer is None else pointer.mix_copy_probs(log_probs.numpy())
    return log_probs.numpy(), ModelState(tuple(layer_states), cache)
