import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newslm.text.brackets import MAX_QUOTATION_LENGTH
from newslm.text.sentences import MAX_LOOKAHEAD, MAX_LOOKBEHIND, split_sentences
from newslm.text.spaces import join_morphemes


@pytest.mark.parametrize(
    "marked",
    [
        "首相が会見した。|感染者は増えた。",
        "「外出を控えて。頼む。」と述べた。|次だ。",
        "「彼は『行く。』と言った(昨日。夜)。」と話す。|次だ。",
        '"行く。"と述べた。|次だ。',
        "「閉じない。|次の文だ。|「引用。」と述べた。",
        "終わりだ。」|次だ。",
        "本当か！？|驚いた!|なぜ?|ところが違う。",
        "本当か?と尋ねた。",
        "Yahoo!ニュースは3.5%と報じた。|詳細はhttps://a.example/?q=1にある。",
        "最高!😀|明日も晴れ。。。|以上",
        "増加した.|次に3.5倍になった.",
        "そして...終わった。",
        "精度は良好．|次にコスト．|最後に述べる．|3章で示す．",
        "一.概要とジョン.スミスの三.五倍。",
        "できた!|にんじんだ!|のんびりしよう!|とうとう終わりだ。",
        "なぜ?には答えず、行くぞ!の声があった。",
        "再現率は82％．|形式はJSON．|誤差は0.25．|詳細は文献[3]．|気温は20℃.|GPUは使わない.",
        "文字コードは UTF-8.| 次に進む.",
        "Dr.中松とMr.スミス、H.I.S.社長、巨人vs.阪神、手順は1.電源、図2.概要。",
        "Example Inc.は.NETとNode.jsを使う。",
        "Yahoo! JAPANとYahoo! ニュース、Hey! Say! JUMP、YAHOO! BB、Panic! at the Disco。",
        "これでOK!| 次に進む。",
        "It works!| Really?| Yes!| We won.",
        "青空娘。の新曲と青空娘。が出る番組で、青空娘。'24を見た。|青空娘。から2人が来た。",
        "新曲を発表。|はじめに挨拶。|もちろん満員。|でも雨。|が、続行。|のちに中止。|がん検診。|と畜場。",
    ],
)
def test_sentences_end_at_the_marked_offsets(marked):
    assert split_sentences(marked.replace("|", "")) == list(map(str.strip, marked.split("|")))


def test_a_line_end_ends_a_headline_and_an_unclosed_bracket():
    assert split_sentences("「首相が会見\r\n\n　一つ。二つ。」") == [
        "「首相が会見",
        "一つ。",
        "二つ。」",
    ]


def test_distant_unmatched_brackets_do_not_suppress_sentence_ends():
    assert (
        len(split_sentences("「" + "文だ。" * MAX_QUOTATION_LENGTH + "」")) == MAX_QUOTATION_LENGTH
    )


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.text('あと首a3。!?.「」()" \n😀') | st.text())
def test_splitting_loses_only_whitespace(text):
    sentences = split_sentences(text)
    assert "".join("".join(sentences).split()) == "".join(text.split())
    assert all(sentence and sentence == sentence.strip() for sentence in sentences)


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("あa。 "))
def test_a_trailing_bracket_pair_does_not_change_the_split(line):
    *sentences, last = split_sentences(f"文{line}文()")
    assert split_sentences(f"文{line}文") == [*sentences, last.removesuffix("()")]


@pytest.mark.parametrize(
    ("wakati", "text"),
    [
        ("New York の G 7 会合", "New YorkのG7会合"),
        ("COVID - 19 は 3 . 5 %", "COVID-19は3.5%"),
        ("mr. <unk> said café crème", "mr. <unk> said café crème"),
        ("Ｇ Ｄ Ｐ と Tシャツ A", "ＧＤＰとTシャツA"),
    ],
)
def test_joining_puts_spaces_only_between_latin_words(wakati, text):
    assert join_morphemes(wakati.split()) == text


def test_revision_2_keeps_its_sentence_ends():
    text = "率は82%.青空娘。のYahoo! BB"
    assert split_sentences(text, revision=2) == ["率は82%.青空娘。", "のYahoo!", "BB"]
    assert split_sentences(text) == ["率は82%.", "青空娘。のYahoo! BB"]


CONTEXT = st.lists(st.sampled_from(["は", "娘", "の", "Yahoo", "CSV", "82", "%", " ", "a" * 20]))


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(CONTEXT.map("".join), st.sampled_from(["。", ".", "! "]), CONTEXT.map("".join))
def test_a_sentence_end_depends_only_on_the_declared_context(before, terminator, after):
    before, after = f"文{before}", f"{after}文"
    window = before[-MAX_LOOKBEHIND:] + terminator + after[:MAX_LOOKAHEAD] + "文"
    assert len(split_sentences(before + terminator + after + "文")) == len(split_sentences(window))
