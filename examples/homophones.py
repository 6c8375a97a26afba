"""Convert kana to kanji with a beam search over homophones, as an input method does.

Run `python examples/corona.py` first, then `python examples/homophones.py [MODEL]`.
"""

import sys

from newslm import LanguageModel, Scorer

BEAM_WIDTH = 4
KANA_INPUT = "せいふ は かんせん の かくだい で がいしゅつ の じしゅく を ようせい した 。"
HOMOPHONES = {
    "せいふ": ["正負", "政府"],
    "かんせん": ["観戦", "幹線", "感染", "艦船"],
    "かくだい": ["拡大"],
    "がいしゅつ": ["外出"],
    "じしゅく": ["自粛"],
    "ようせい": ["養成", "陽性", "要請", "妖精"],
    "した": ["下", "した", "舌"],
}

sys.stdout.reconfigure(encoding="utf-8")
model = LanguageModel.load(sys.argv[1] if len(sys.argv) > 1 else "corona.safetensors")
scorer = Scorer(model)

beam = [("", scorer.start())]
for kana in KANA_INPUT.split():
    # States are immutable, so every homophone extends the same state, all in one batch.
    expansions = [
        (*hypothesis, word) for hypothesis in beam for word in HOMOPHONES.get(kana, [kana])
    ]
    texts = [text + word for text, _, word in expansions]
    states = scorer.advance(
        [state for _, state, _ in expansions], [word for _, _, word in expansions]
    )
    ranked = sorted(zip(texts, states, strict=True), key=lambda pair: -pair[1].log_prob)
    beam = ranked[:BEAM_WIDTH]

texts, states = zip(*beam, strict=True)
for log_prob, text in sorted(zip(scorer.finish(states), texts, strict=True), reverse=True):
    print(f"{log_prob:7.1f}  {text}")
