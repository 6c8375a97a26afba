from newslm import Corpus
from newslm.data import stats
from newslm.data.report import RECOMMENDED_MORPHEMES


def test_the_report_counts_what_was_read():
    report = stats(Corpus.from_texts(["あい。あい。", "あいうえお。"], tokenizer="char"))
    assert (report.documents, report.sentences, report.duplicates) == (2, 3, 1)
    assert (report.morphemes, report.distinct_words) == (12, 6)
    assert (report.mean_length, report.median_length, report.max_length) == (4, 3, 6)
    assert "too little text" in str(report)
    assert "mainly improves scores" in str(report)


def test_the_unknown_rate_is_that_of_held_out_text():
    report = stats([[chr(0x4E00 + i), *["は"] * 99] for i in range(RECOMMENDED_MORPHEMES // 100)])
    assert (report.unknown_rate, report.too_little_text) == (0.01, False)


def test_a_word_covered_by_character_fallback_is_not_unknown():
    assert stats([[str(i), "だ"] for i in range(1000)]).unknown_rate == 0


def test_a_corpus_too_small_to_split_still_gets_a_report():
    assert stats([["首相"]]).unknown_rate is None
