"""Score sentences with an exported model, without PyTorch or newslm.

    pip install onnxruntime fugashi unidic-lite
    python score_with_onnx.py MODEL.onnx SENTENCE...

It requires a model that was trained on raw text with the default tokenizer.
"""

import json
import math
import re
import sys
import unicodedata

import fugashi
import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
metadata = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
tokenizer_config = [metadata["segmenter"][key] for key in ("tokenizer", "options", "fold_digits")]
if tokenizer_config != ["mecab", {}, False] or not metadata["spells"]:
    sys.exit("this example requires a model with the default tokenizer and character fallback")
token_ids = {token: token_id for token_id, token in enumerate(metadata["vocabulary"])}
unknown_ids = {token_ids["<unk>"], token_ids["<unk>@@"]}
tagger = fugashi.Tagger()


def tokenize_sentence(sentence: str) -> list[str]:
    sentence = sentence.translate(str.maketrans(metadata["normalization"])).strip()
    morphemes, previous_is_latin = [], False
    for node in tagger(unicodedata.normalize("NFC", sentence)):
        is_latin = bool(re.match("[A-Za-z]", node.surface))
        if node.white_space and not (is_latin and previous_is_latin):
            morphemes.append(" ")
        morphemes.append(node.surface)
        previous_is_latin = is_latin
    return morphemes


def encode_word(word: str) -> list[int]:
    """Return the word's id or, for a rare word, one id per character: 大谷 is 大@@ and 谷."""
    if word in token_ids:
        return [token_ids[word]]
    prefix = [token_ids.get(character + "@@", token_ids["<unk>@@"]) for character in word[:-1]]
    return [*prefix, token_ids.get(word[-1], token_ids["<unk>"])]


def compute_log_prob(sentence: str) -> float:
    targets = [token_id for word in tokenize_sentence(sentence) for token_id in encode_word(word)]
    targets.append(metadata["end_id"])
    feed = {"ids": np.array([[metadata["start_id"], *targets[:-1]]], np.int64)}
    for state_input in session.get_inputs()[1:]:  # the initial state is all zeros
        dtype = np.int64 if state_input.type == "tensor(int64)" else np.float32
        feed[state_input.name] = np.zeros([1, *state_input.shape[1:]], dtype)
    log_probs, *_next_state = session.run(None, feed)
    # An unknown id represents any Unicode code point, with uniform probability.
    unknown_penalty = sum(token_id in unknown_ids for token_id in targets) * math.log(0x110000)
    return float(log_probs[0, range(len(targets)), targets].sum() - unknown_penalty)


sys.stdout.reconfigure(encoding="utf-8")
for sentence in sys.argv[2:]:
    print(f"{compute_log_prob(sentence):.4f}\t{sentence}")
