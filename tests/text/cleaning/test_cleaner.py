import random
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newslm import Corpus
from newslm.text.cleaning import Cleaner

SAMPLE = Path(__file__).parents[3] / "examples" / "corona-news"
STORY = (
    "県は来月から、山あいの集落を回る移動図書館を週に2回走らせると発表した。車には約3,000冊を積み、"
    "予約した本も受け取れる。担当者は「近くに書店がない人にも本を届けたい」と話している。"
    "冬の間は雪のため、回る集落を半分に減らすという。"
)
WORK = """川の音
作者不詳

-------------------------------------------------------
【テキスト中に現れる記号について】

《》：ルビ
（例）岸《きし》
-------------------------------------------------------

［＃３字下げ］上［＃「上」は大見出し］
　岸《きし》に古い｜水車小屋《すいしゃごや》があり、森※［＃「區＋鳥」、第3水準1-94-69］外が来た。

底本：「川の本」川書店
　　　1950（昭和25）年1月1日発行
入力：某
青空文庫作成ファイル：
このファイルは、インターネットの図書館で作られました。
"""
WORK_LINES = ["川の音", "作者不詳", "上", "岸に古い水車小屋があり、森鷗外が来た。"]


def clean_lines(text):
    """Return the non-empty lines after cleaning, with "|" between documents."""
    lines = "\n|\n".join(Cleaner().clean(text)).split("\n")
    return [line.strip() for line in lines if line.strip()]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (
            '<div class="a"><h1>題</h1><p>雨<b>と</b>風。<BR/>雪。</p></div>',
            ["題", "雨と風。", "雪。"],
        ),
        ("<ruby>港<rp>(</rp><rt>みなと</rt><rp>)</rp></ruby>へ", ["港へ"]),
        ("前<script>if (a<b) x()</script><!-- <p>注</p> -->後", ["前後"]),
        ('<img src="a.png" alt="a > b">雨<o:p></o:p>', ["雨"]),
        ("A&amp;B、&#26085;&#x672C;、&amp;lt;、&lt;p&gt;", ["A&B、日本、<、<p>"]),
        ("&lt;p&gt;雨と&lt;b&gt;風&lt;/b&gt;&amp;amp;雪。&lt;/p&gt;", ["雨と風&雪。"]),
        ("雨&amp;lt;br /&amp;gt;風&#60;img src=&quot;a&quot;&#62;", ["雨", "風"]),
        ("<p>&lt;b&gt;と&lt;/b&gt;で囲む。</p>", ["<b>と</b>で囲む。"]),
        ("<div hidden id=a title='x>y'><figure/><my-icon></my-icon>雨", ["雨"]),
        ('<a href="x"target=_blank alt="<b>">雨</a ><img alt=写真 src=a.png/>', ["雨"]),
        ("<ruby>港<rt>みなと<rb>町<rp>(<rt>まち<rp>)</ruby>へ", ["港町へ"]),
        (
            "<p>a<b and c=d かつ x>y、i<n and j>0、List<T>。</p>",
            ["a<b and c=d かつ x>y、i<n and j>0、List<T>。"],
        ),
        ("<b>a<b and x>y</b>", ["a<b and x>y"]),
        ("<p>雨<script>風<title>雪&amp;<ruby>霧<rt>雷</p>", ["雨風", "雪&霧雷"]),
        ("<![CDATA[<p>雨</p>]]><svg><text>図</text></svg>", ["雨"]),
        ("<p>x?a=1&copy=2</p>", ["x?a=1&copy=2"]),
        ("詳細（https://a.example/x?y=1&z=2）を見た。", ["詳細を見た。"]),
        ("雨だ https://t.co/Ab1 pic.twitter.com/x9", ["雨だ"]),
        ("See www.a.example/b_(c), or not.", ["See , or not."]),
        ("RT @a_b: @c @d1 おはよう #朝", ["おはよう #朝"]),
        ("@taroさん、ありがとう@hana_ko", ["さん、ありがとう"]),
        ("http://a.example/1/\r\n2012-01-11T09:30:00+0900\r\n題\r\n", ["題"]),
        ("2020年4月1日(水) 10時30分配信\n4/1 9:05\n本文。\n------\n", ["本文。"]),
        ("Wed Apr 01 00:00:00 +0000 2020\nWed, 1 Apr 2020 09:00:00 GMT\n本文。", ["本文。"]),
        (
            '<doc id="1" url="u" title="川">\n川\n\n川だ&lt;br&gt;。\n</doc>',
            ["|", "川", "川だ。", "|"],
        ),
        ("川だ。\n[[Category:川]]__NOTOC__", ["川だ。"]),
        ("「待って！\n　今行く」と言った。", ["「待って！今行く」と言った。"]),
        (WORK, [*WORK_LINES, "|"]),
        (WORK + WORK, [*WORK_LINES, "|", *WORK_LINES, "|"]),
        ("岸《きし》の柳《やなぎ》が揺《ゆ》れた。", ["岸の柳が揺れた。"]),
        ("※［＃「口＋世」、12-3］と※［＃「魚＋花」、U+29E3D］", ["〓と𩸽"]),
        (
            "※［＃始め二重山括弧、1-1-52］あ※［＃終わり二重山括弧、1-1-53］と岸《きし》",
            ["《あ》と岸"],
        ),
        ("［＃２字下げ］いろ／＼としみ／″＼", ["いろ〳〵としみ〴〵"]),
        ("｜水車《すいしゃ》と｜魔法《マジック》と《モナ・リザ》", ["水車と魔法と《モナ・リザ》"]),
    ],
)
def test_markup_is_removed(text, lines):
    assert clean_lines(text) == lines


@pytest.mark.parametrize(
    "text",
    [
        "小説《こころ》と、絵画《睡蓮》を比べた。",
        "《速報》首相が会見",
        "小説《こころ》と絵画《ひまわり》。",
        "a < b かつ b > c で、x<y and y>z でもある。",
        "<速報>案<A>と案<B>、<unk>と<s>と</s>。",
        "R&D;とQ&A、AT&Tの話。",
        "2020年4月1日に始まった。\n4月1日\n1,200\n10:30に開く。",
        "連絡は info@a.example へ。単価は@100円だ。",
        "@niftyは「@cosme」と組み、ライブ@Zepp Tokyoを開く。",
        "タグ［＃花見］が広がり、《ゲルニカ》と《あじさい》を見た。",
        "小説《こころ》、絵画《ひまわり》、映画《おくりびと》。",
        "美術｜ピカソ《ゲルニカ》を公開",
        "青空文庫は底本を示す。《ゲルニカ》を見た。",
        "式は a<b and c=d である。\n別の話。\nそして x>y だ。",
        "if a<b and c=d and x>y, or i<n j=1 k>0",
        "@niftyから届いた。\n@IT編集部は @cosme と組む（@nifty）。\n会場はライブ@Zepp",
        "マクロの__FILE__を使う。",
        "きのうは一日じゅう雨だったなあ\nおやつにプリンを食べてしまった\nまた電車が遅れているみたいです\nこれで今週の仕事はおしまいだ。",
        "面白いwww.そう思う。",
        "底本：初版本を使った。\n続きの文だ。",
        "「閉じない見出し\n\n次の記事」だ。",
        "政府、緊急事態宣言を延長へ\n東京都で新たに百人が感染か\n大阪府、休業要請を一部解除\n以上だ。",
        "あすから高速道路の料金値上げ\nきょう東京で桜の開花を発表へ\nことしの新米は例年より高値に\n",
        "「きょうは早く帰れそうだよ」\n「それなら駅まで迎えに行く」\n「ありがとう、助かります」\nと話した。",
    ],
)
def test_prose_that_resembles_markup_is_unchanged(text):
    cleaner = Cleaner()
    assert (cleaner.clean(text), cleaner.format_report()) == ([text], None)


def test_the_sample_news_is_unchanged():
    for path in SAMPLE.iterdir():
        text = path.read_text("utf-8")
        for form in text, text.replace("。", "。\n"), text.replace("\n", "\n\n"):
            assert "".join(Cleaner().clean(form)).replace("\n", "") == text.replace("\n", "")
        assert Cleaner().clean(text) == [text]


def wrap_by_columns(text, width):
    lines = [""]
    for character in text:
        if len((lines[-1] + character).encode("cp932")) > width and character not in "、。」":
            lines.append("")
        lines[-1] += character
    return lines


@pytest.mark.parametrize("width", [20, 25, 35, 40])
@pytest.mark.parametrize("wrap", [textwrap.wrap, lambda text, n: wrap_by_columns(text, 2 * n)])
def test_wrapped_lines_are_joined_but_not_to_a_headline(wrap, width):
    body = wrap(STORY, width)
    text = "\n".join(["移動図書館が走る", *body, "", *body])
    sentences = Corpus.from_texts(text)
    assert list(sentences) == list(Corpus.from_texts(f"移動図書館が走る\n{STORY}\n{STORY}"))


def test_paragraphs_can_be_wrapped_at_different_widths():
    text = "\n\n".join("\n".join(textwrap.wrap(STORY * 2, width)) for width in (20, 45))
    assert "".join(clean_lines(text)) == STORY * 4
    assert all(line.endswith("。") for line in clean_lines(text))


def test_wrapped_english_is_joined_with_spaces():
    story = "The county will send a library van round its villages twice a week from May on. " * 4
    assert " ".join(clean_lines(textwrap.fill(story, 50))) == story.strip()
    assert all(line.endswith(".") for line in clean_lines(textwrap.fill(story, 50)))


def test_a_work_read_in_parts_loses_its_ruby_in_each():
    cleaner = Cleaner()
    cleaner.clean("［＃改ページ］")
    assert cleaner.clean("岸《きし》へ", continued=True) == ["岸へ"]
    assert cleaner.clean("岸《きし》へ") == ["岸《きし》へ"]


def test_the_report_is_printed_without_logging_configuration():
    code = "import newslm; newslm.Corpus.from_texts(['<p>a</p> http://a.example', 'www.b.example'])"
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    [line] = process.stderr.splitlines()
    assert "HTML tags (2)" in line and "URLs (2)" in line and "clean=False" in line


PIECES = [
    *(
        "<",
        ">",
        "</",
        "<p",
        "<a href=",
        '"',
        "<!--",
        "-->",
        "<rt>",
        "<script>",
        "</p>",
        "&",
        "amp;",
    ),
    *("<a b='", "'", "=", "<![CDATA[", "]]>", "<ruby>", "<!", "<?", "&lt;p&gt;", "/"),
    *("&#", "9", ";", "http://", "www.", "a", ".", "(", ")", "@", "_", "RT ", " ", "\n", "\r"),
    *("《", "》", "｜", "［＃", "］", "※", "U+D800", "1-99-99", "底本：", "-----", '<doc id="'),
    *("「", "」", "。", "漢", "あ", "2020/1/", "&lt;br", "[[Category:", "あいうえおかきくけこさ\n"),
]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_mix_of_markup_is_cleaned_without_increasing_its_size(text):
    assert len("".join(Cleaner().clean(text)).encode()) <= len(text.encode())


def test_long_runs_of_unclosed_markup_are_cleaned_without_rescanning():
    """A pattern that rescans from each opening delimiter would take minutes on these inputs."""
    rng = random.Random(0)
    for piece in [*PIECES, *("".join(rng.sample(PIECES, 2)) for _ in range(20))]:
        assert "終わり" in "".join(Cleaner().clean("終わり\n</p>［＃］@" + piece * 5_000))


def test_wrapped_paragraphs_between_code_blocks_are_joined():
    code = ["    for book in shelf:", "        /* 本を積む */", "        load(book, van)", "    }"]
    sentences = [sentence + "。" for sentence in STORY.split("。")[:-1]]
    blocks = [block for text in sentences for block in (wrap_by_columns(text, 40), code * 3)]
    lines = clean_lines("\n\n".join(map("\n".join, blocks)))
    assert lines == [line.strip() for text in sentences for line in (text, *code * 3)]


def test_wrapped_list_items_with_a_hanging_indent_are_joined():
    item = "  * " + "\n    ".join(wrap_by_columns(STORY, 50))
    assert "".join(clean_lines(f"{item}\n{item}")) == f"* {STORY}" * 2
    assert all(line.endswith("。") for line in clean_lines(f"{item}\n{item}"))


@pytest.mark.parametrize("length", range(22, 40, 3))
def test_separate_sentences_of_equal_length_are_not_joined(length):
    text = "".join(path.read_text("utf-8") for path in sorted(SAMPLE.iterdir()))
    lines = [line for line in re.split("[。\n]", text) if len(line) == length and "「" not in line]
    assert len(lines) >= 5
    assert clean_lines("\n".join(lines) + "。") == [*lines[:-1], lines[-1] + "。"]


TAGS = ["<b>", "</b>", "<p>", "<br/>", "<a href='x>y' hidden>", '<i t="<">', "<title>", "<xmp>"]
PROSE = ["<", ">", "&", "'", '"', " ", "a", "<a ", "</", "<!", "<?", "/", "<plaintext>"]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(TAGS), st.lists(st.sampled_from(PROSE), max_size=4))))
def test_html_cleaning_never_removes_prose_between_tags(parts):
    text = "".join(f"{tag}{''.join(prose)} 文。" for tag, prose in parts)
    assert "".join(Cleaner().clean(text)).count("文。") == text.count("文。")


def test_posts_of_equal_length_with_several_sentences_are_not_joined():
    lines = [
        "雨がやんだ。駅まで歩いていくことにする",
        "会議が延びた。昼食はまだ食べられていない",
        "猫が起きた。朝から部屋じゅうを走っている",
        "週末だ。映画を見に行く。",
    ]
    assert clean_lines("\n".join(lines)) == lines


def test_a_number_wrapped_after_its_decimal_point_is_joined():
    text = "港の観測所が今朝記録した気温は氷点下2." + "5度で、" + STORY
    assert clean_lines("\n".join(re.findall(".{1,20}", text)))[0].startswith(text[:30])
