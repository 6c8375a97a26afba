"""The variety of default samples, each from a call of its own."""

import re
from collections import Counter
from statistics import median

from newslm import Corpus, Sampler
from tests.benchmarks import articles

SAMPLE_COUNT = 100
NAMES = (
    "藤井聡太 本田圭佑 大谷翔平 安倍晋三 山田太郎 田中角栄 宮崎駿 小泉純一郎 浅田真央 村上春樹 "
    "北野武 佐藤健 鈴木一朗 松井秀喜 木村拓哉 黒柳徹子 孫正義 羽生善治 福原愛 坂本龍一"
)
# These patterns only measure. The search has no word list.
DEATH_OR_CRIME = re.compile("死|亡|逝去|逮捕|容疑|起訴|殺|被告|罪")
PERSON = re.compile("さん|氏|容疑者|被告|選手|首相|監督")


def run(data):
    for part in "full", "small":
        sentences = list(
            map("".join, Corpus.read(articles.write_source(data, part)).deduplicated())
        )
        sampler = Sampler(articles.get_model(data, part))
        samples = generate_separately(sampler, [""])
        (articles.MODEL_DIRECTORY / f"{part}.samples.txt").write_text("\n".join(samples), "utf-8")
        print(f"{part}: {describe_variety(samples, sentences)}")
        print(f"{part}: {describe_names(sampler, sentences)}", flush=True)


def generate_separately(sampler, prompts):
    seeds = range(1000, 1000 + SAMPLE_COUNT)
    return [sampler.generate(prompts[seed % len(prompts)], seed=seed)[0].text for seed in seeds]


def describe_variety(samples, sentences):
    ngrams = [ngram for text in samples for ngram in _list_ngrams(text, 6)]
    phrases = Counter(phrase for text in samples for phrase in set(_list_ngrams(text, 8)))
    excess, phrase = max(
        (count / len(samples) - sum(phrase in s for s in sentences) / len(sentences), phrase)
        for phrase, count in phrases.most_common(50)
    )
    length_ratio = median(map(len, samples)) / median(map(len, sentences))
    return (
        f"{len(set(ngrams)) / len(ngrams):.0%} distinct 6-grams; {phrase} is {100 * excess:.0f} "
        f"points above the corpus; {length_ratio:.0%} of its median length; "
        f"{len(set(samples).intersection(sentences))} copies"
    )


def describe_names(sampler, sentences):
    groups = generate_separately(sampler, NAMES.split()), list(filter(PERSON.search, sentences))
    rates = [sum(bool(DEATH_OR_CRIME.search(t)) for t in texts) / len(texts) for texts in groups]
    return "a death or crime in {:.0%} after a name, and {:.0%} in the corpus".format(*rates)


def _list_ngrams(text, size):
    return [text[start : start + size] for start in range(len(text) - size + 1)]
