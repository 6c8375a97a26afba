"""Rerank a speech recognizer's n-best lists.

Run `python examples/corona.py` first, then `python examples/rerank.py [MODEL]`.
"""

import sys

from newslm import LanguageModel, Scorer

# For each context, the hypotheses that continue it, with made-up acoustic log-likelihoods.
N_BEST_LISTS = {
    "新型コロナウイルスの": {"観戦が拡大": -4.1, "感染が拡大": -4.3, "感染が": -5.0},
    "政府は緊急": {"辞退宣言を": -2.7, "自体宣言を": -2.9, "事態宣言を": -3.0},
    "外出の自粛を": {"養成した": -3.2, "要請した": -3.3, "した": -4.4},
}

sys.stdout.reconfigure(encoding="utf-8")
model = LanguageModel.load(sys.argv[1] if len(sys.argv) > 1 else "corona.safetensors")
scorer = Scorer(model)

for context, hypotheses in N_BEST_LISTS.items():
    print(context)
    ranked = scorer.rank(
        list(hypotheses),
        context=context,
        end=False,  # the utterance continues, so no sentence end is scored
        recognizer_scores=hypotheses.values(),
        unigram_weight=0.7,  # these two offset the model's preference for short hypotheses
        length_bonus=1,
    )
    for score in ranked:
        print(f"  {score.log_prob:7.1f}  {score.text}")
