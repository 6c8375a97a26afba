"""Nearest neighbors in the embedding space."""

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from newslm.config.checks import check_count
from newslm.data import Vocabulary
from newslm.utils.errors import NewslmError


@torch.no_grad()
def find_similar_words(
    vocab: Vocabulary, embeddings: Tensor, word: str, k: int
) -> list[tuple[str, float]]:
    """Return the `k` nearest words with their cosine similarities, excluding parts of `word`."""
    check_count("k", k)
    if not isinstance(word, str):
        raise NewslmError(f"invalid word={word!r:.40}; expected a string")
    morphemes = [word] if word in vocab else vocab.tokenize(word)
    if not morphemes or not all(map(vocab.knows, morphemes)):
        raise NewslmError(
            f"word={word!r:.40} is empty or has characters outside the vocabulary; "
            "choose another word"
        )
    ids, embeddings = vocab.encode(morphemes), embeddings.float()
    similarities = cosine_similarity(embeddings, embeddings[ids].mean(0, keepdim=True)).cpu()
    is_candidate = (vocab.word_counts > 0) & [text != "" for text in vocab.texts]
    # A mean of several embeddings is always close to each of them.
    characters = [c for c in "".join(morphemes) if c in vocab] if len(ids) > 1 else []
    is_candidate[ids + vocab.encode(characters)] = False
    similarities.masked_fill_(torch.from_numpy(~is_candidate), -torch.inf)
    nearest = similarities.topk(min(k, int(is_candidate.sum())))
    return list(zip(vocab.decode(nearest.indices), nearest.values.tolist(), strict=True))
