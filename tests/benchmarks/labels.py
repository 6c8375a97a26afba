"""What labels gain: bits per character, classification, and how well samples follow a label."""

import json
import lzma
import math
from collections import Counter
from itertools import accumulate, pairwise

import pandas as pd

import newslm
from newslm import Sampler, Scorer
from tests.benchmarks import articles

SAMPLES_PER_LABEL = 20
SMOOTHING = 0.1  # add-one smoothing assigns nearly everything to the largest label
CHARS_PER_MIX_LABEL = 78_000  # about 40,000 morphemes, once the test split is removed


class BigramNaiveBayes:
    """Multinomial naive Bayes on character bigrams, with additive smoothing."""

    def __init__(self, frame):
        self.priors = frame["label"].value_counts(normalize=True)
        self.counts = {
            label: Counter(bigram for text in texts for bigram in pairwise(text))
            for label, texts in frame.groupby("label")["text"]
        }
        self.bigrams = set().union(*self.counts.values())

    def predict_label(self, text):
        bigrams = [bigram for bigram in pairwise(text) if bigram in self.bigrams]

        def compute_log_prob(label):
            counts = self.counts[label]
            total = counts.total() + SMOOTHING * len(self.bigrams)
            likelihood = sum(math.log((counts[b] + SMOOTHING) / total) for b in bigrams)
            return math.log(self.priors[label]) + likelihood

        return max(self.counts, key=compute_log_prob)


def load_survey(data):
    records = json.loads((data / "raw/survey-202004.json").read_text("utf-8"))
    rows = [(record["追加説明及び具体的状況の説明"], record["関連"]) for record in records]
    return pd.DataFrame(rows, columns=["text", "label"])


def load_mix(data):
    """Return equal amounts of news articles, Wikipedia paragraphs and survey comments."""
    with lzma.open(data / "raw/wikipedia.jsonl.xz", "rt", encoding="utf-8") as file:
        paragraphs = [text for line in file for text in json.loads(line)["text"].split("\n\n")]
    sources = {
        "news": articles.load_texts(data)["full"],
        "wikipedia": paragraphs,
        "comments": (data / "raw/corona-comments.txt").read_text("utf-8").splitlines(),
    }
    rows = []
    for label, texts in sources.items():
        texts = pd.Series(texts).sample(frac=1, random_state=0)
        totals = accumulate(map(len, texts))
        rows += [(t, label) for t, n in zip(texts, totals, strict=True) if n < CHARS_PER_MIX_LABEL]
    return pd.DataFrame(rows, columns=["text", "label"])


def run_benchmark(name, frame):
    """Train on four fifths of `frame`, with and without labels, and test on the remainder."""
    frame = frame[frame["text"].str.contains("。", na=False)].drop_duplicates("text")
    test, train = frame[::5], frame.drop(frame.index[::5])
    out = articles.MODEL_DIRECTORY / f"labels-{name}.safetensors"
    model = newslm.train(train, column="text", label_column="label", out=out, progress=False)
    baseline = newslm.train(train, column="text", progress=False)
    print(f"{name}: {model.provenance['corpus']['morphemes']:,} training morphemes")
    for description, evaluation in {
        "true label": newslm.evaluate(model, test, column="text", label_column="label"),
        "no label": newslm.evaluate(model, test, column="text"),
        "trained without labels": newslm.evaluate(baseline, test, column="text"),
    }.items():
        print(f"  bits per character, {description}: {evaluation.bits_per_char:.3f}", flush=True)
    classifier = BigramNaiveBayes(train)
    report_accuracy(model, classifier, "documents", test["text"], test["label"])
    first_sentences = test["text"].str.split("。").str[0] + "。"
    report_accuracy(model, classifier, "first sentences", first_sentences, test["label"])
    for label in model.labels:
        report_samples(model, classifier, label, first_sentences[test["label"] == label])


def report_accuracy(model, classifier, unit, texts, labels):
    predicted = [max(probs, key=probs.get) for probs in Scorer(model).classify(list(texts))]
    accuracy = (labels == predicted).mean()
    baseline = (labels == texts.map(classifier.predict_label)).mean()
    print(f"  accuracy on {len(texts)} {unit}: classify {accuracy:.1%}, naive Bayes {baseline:.1%}")


def report_samples(model, classifier, label, real_sentences):
    """Print the classifier's agreement with default samples, and with two references."""
    sampler = Sampler(model)
    seeds = range(SAMPLES_PER_LABEL)
    samples = pd.Series([sampler.generate("", label=label, seed=seed)[0].text for seed in seeds])
    ancestral = [s.text for s in sampler.generate("", label=label, n=200, candidates=1, seed=0)]
    default_rate, ancestral_rate, real_rate = (
        (pd.Series(texts).map(classifier.predict_label) == label).mean()
        for texts in (samples, ancestral, real_sentences)
    )
    ngrams = [text[index : index + 6] for text in samples for index in range(len(text) - 5)]
    print(
        f"  {label}: {default_rate:.0%} of {len(samples)} default samples are assigned to it "
        f"(ancestral: {ancestral_rate:.0%}; real sentences: {real_rate:.0%}); "
        f"{len(set(ngrams)) / len(ngrams):.0%} distinct 6-grams",
        flush=True,
    )


def run_survey(data):
    run_benchmark("survey", load_survey(data))


def run_mix(data):
    run_benchmark("mix", load_mix(data))
