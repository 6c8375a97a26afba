import csv
import io
import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newslm import NewslmError
from newslm.backends.table import TableBackend

A, B = "首相は会見を開き、対策を説明した。", "東京都では感染者が再び増えている。"
STRAY_QUOTES = 'id\t本文\n1\t"雨だ\n2\t中止。\n3\t画面は27"\n'


@pytest.fixture(scope="module")
def read_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "x.csv"

    def read_table(text, **options):
        path.write_text(text, encoding="utf-8", newline="")
        return list(TableBackend(**options).read(str(path)))

    return read_table


LAYOUTS = {
    "commas": f"id,見出し,Body\n1,会見,{A}\n2,増加,{B}\n",
    "semicolons": f"sep=;\r\nid;Body\r\n1,5;{A}\r\n2,5;{B}",
    "tabs": f"Body\tid\n{A}\t1\n{B}\t2\n",
    "empty rows": f"\nid,Body\n,\n1,{A}\n\n2,{B}\n,\n",
    "a title": f"記事の一覧\n\nid,見出し,Body\n1,会見,{A}\n2,増加,{B}\n",
    "a padded title": f"body,,\n作成日,2020/4/1,\nid,見出し,Body\n1,会見,{A}\n2,増加,{B}\n",
    "an index without a name": f",Body\n0,{A}\n1,{B}\n",
    "a last column without a name": f"地域,Body,業種,\n東,{A},宿,0\n西,{B},店,1\n",
    "padded cells": f'id, ＢＯＤＹ　\n1, "{A}"\n2, "{B}"\n',
    "a repeated header": f"id,Body\n1,{A}\nid,Body\n2,{B}\n",
    "long URLs": f"url,Body\nhttps://a.example/{'x' * 99},{A}\nhttps://a.example/,{B}\n",
    "error values": f"id,Body\n1,{A}\n2,#N/A\n3,{B}\n",
    "one column": f"Body\n{A}\n{B}\n",
    "one column, a comment and a rule": f"# exported\nBody\n-----\n{A}\n{B}\n",
    "one column and a title": f"記事の一覧\n\nBody\n{A}\n{B}\n",
}


@pytest.mark.parametrize("column", [None, " body"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_documents(read_table, layout, column):
    assert read_table(LAYOUTS[layout], column=column) == [A, B]


@pytest.mark.parametrize("column", [None, "2"])
def test_without_a_header_the_first_row_is_kept(read_table, column):
    assert read_table(f"1,{A}\n2,{B}\n", column=column) == [A, B]
    assert read_table(f"政治,{A}\n社会,{B}\n", column=column) == [A, B]


def test_one_column_without_a_header_loses_no_row(read_table):
    assert read_table(f"{A}\n見出し\n1,200人だ。\n") == [A, "見出し", "1,200人だ。"]


@pytest.mark.parametrize("header", ["", "本文\n", "sep=,\n"])
@pytest.mark.parametrize(
    "lines",
    [
        ["首相が会見", "都内で百人感染", "学校が再開"],
        ["速報", A, B],
        ["感染者は1,200人だ。", "死者は1,050人だ。", "給付は100,000円だ。"],
        ["1,200人が集まった。", "3,400円に上がった。"],
        ["首相は,会見を開いた。", "知事は,休業を求めた。"],
        ["Rain fell, and the river rose.", "Trains stopped, but buses ran."],
        ['"速報"と伝えた。', A],
    ],
)
def test_commas_in_prose_are_not_delimiters(read_table, header, lines):
    assert read_table(header + "\n".join(lines)) == lines


@pytest.mark.parametrize("labels", [("a1", "a2"), ("2020/4/1", "2020/4/2"), ("sports", "world")])
def test_a_first_headline_beside_a_label_is_no_header(read_table, labels):
    headlines = ["首相が会見", "都内で百人感染"]
    assert read_table("\n".join(map(",".join, zip(labels, headlines, strict=True)))) == headlines


def test_list_literals_are_pretokenized(read_table):
    sentences = [["雨", "it's", '"', "\u3000", "\xa0"], ["風", "。"]]
    printed = io.StringIO()
    csv.writer(printed).writerows([("id", "語"), *enumerate(sentences), (2, "['雪' 'だ']")])
    assert read_table(printed.getvalue()) == [[sentence] for sentence in [*sentences, ["雪", "だ"]]]


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.text('雨だ。,;"\n\t 1', max_size=8).map("文{}。".format), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_csv_writer_output_round_trips(read_table, texts, delimiter):
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter).writerows([("id", "本文"), *enumerate(texts)])
    assert read_table(written.getvalue(), quoting=True) == texts


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.text("雨。,;\"\n\r\t 1a['\\]"), st.sampled_from([None, "1", "a"]))
def test_arbitrary_text_raises_no_unexpected_exception(read_table, text, column):
    try:
        assert all(isinstance(document, str | list) for document in read_table(text, column=column))
    except NewslmError as error:
        assert "x.csv" in str(error)


def test_quoted_cells_may_contain_newlines_quotes_and_long_articles(read_table):
    limit = csv.field_size_limit()
    assert read_table(f'id,本文\n1,"{A}\n""a"",b"\n2,{B * 10_000}\n') == [f'{A}\n"a",b', B * 10_000]
    assert csv.field_size_limit() == limit


def test_quotes_in_unquoted_tab_separated_text_are_characters(read_table):
    assert read_table(f'id\t本文\n1\t"速報"{A}\n2\t{B}\n') == [f'"速報"{A}', B]


def test_the_chosen_column_and_rows_that_lack_it_are_reported(read_table, caplog):
    caplog.set_level(logging.INFO)
    assert read_table(LAYOUTS["commas"] + "以上\n") == [A, B]
    assert "using column Body" in caplog.text
    assert "skipped 1 rows" in caplog.text


@pytest.mark.parametrize("text", ["id\n1\n2\n", "id,本文\n1,\n2,\n"])
def test_an_id_column_is_not_inferred_as_text(read_table, caplog, text):
    assert read_table(text) == []
    assert "no words in id" in caplog.text
    assert read_table(text, column="id") == ["1", "2"]


def test_a_header_without_rows_has_no_text(read_table):
    assert read_table("id,見出し,本文\n") == []


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        (f"id,要約,本文\n1,{A},{B}\n", None, "several columns.*要約, 本文.*--column"),
        (f"本文,本文\n{A},{B}\n", None, r"本文, 本文 \(2\)"),
        (LAYOUTS["a title"], "本文", "expected one of id, 見出し, Body"),
        (f"id,本文\n1,{A}\n2,1,200人だ。\n", None, "line 3: 3 cells where 2"),
        (f'id,本文\n1,{A}\n2,"{B}\n3,{A}\n', None, "line 3: a quoted cell"),
        ("記事,首相が会見\n速報,新駅が開業\n速報,朝市が再開", None, "line 1: .*header=False"),
        (STRAY_QUOTES, "本文", "line 2: .*quoting=False"),
    ],
    ids=[
        "two text columns",
        "one name twice",
        "absent",
        "bare comma",
        "open quote",
        "header",
        "stray quotes",
    ],
)
def test_an_ambiguous_or_invalid_table_is_rejected(read_table, text, column, message):
    with pytest.raises(NewslmError, match=f"x.csv.*{message}"):
        read_table(text, column=column)


@pytest.mark.parametrize("header", [",type,text", ",種別,text", "n,type,text"])
def test_a_cell_equal_to_column_does_not_make_its_row_the_header(read_table, header):
    rows = "0,title,首相が会見\n1,text,新駅が開業\n2,text,text\n"
    assert read_table(f"{header}\n{rows}", column="text") == ["首相が会見", "新駅が開業", "text"]


@pytest.mark.parametrize("header", ["type,body\n", ""])
def test_a_label_equal_to_column_is_not_a_column_name(read_table, header):
    with pytest.raises(NewslmError, match="column='text' is not in"):
        read_table(f"{header}photo,朝市が再開\ntext,首相が会見\ntext,新駅が開業\n", column="text")


def test_a_repeated_label_with_a_common_name_is_not_a_header(read_table):
    headlines = [f"第{number}回の朝市が再開" for number in range(12)]
    rows = [f"{['記事', '速報'][i % 2]},{headline}" for i, headline in enumerate(headlines)]
    assert read_table("\n".join(rows)) == headlines


@pytest.mark.parametrize(("header", "label"), [(",ご意見", "{}"), ("no,ご意見", "a{}")])
def test_an_uncommon_name_above_headlines_is_a_header(read_table, header, label):
    headlines = ["首相が官邸で会見", "都内で百人が感染"]
    rows = [f"{label.format(i)},{h}" for i, h in enumerate(headlines)]
    assert read_table("\n".join([header, *rows])) == headlines


def test_header_overrides_the_inference(read_table):
    text = "記事,首相が会見\n速報,新駅が開業\n速報,朝市が再開"
    assert read_table(text, header=False) == ["首相が会見", "新駅が開業", "朝市が再開"]
    assert read_table(text, header=True) == ["新駅が開業", "朝市が再開"]
    assert read_table(f"本文\n{A}", header=False) == ["本文", A]
    assert read_table(f"ご意見\n{A}", header=True) == [A]


def test_quoting_resolves_stray_quotes(read_table):
    assert read_table(STRAY_QUOTES, quoting=False) == ['"雨だ', "中止。", '画面は27"']
    assert read_table(STRAY_QUOTES, quoting=True) == ["雨だ\n2\t中止。\n3\t画面は27"]


@pytest.mark.parametrize("row", ['1\t"{}"\tx', '"{}"\t1\tx', '1\tx\t"{}"'])
def test_a_quoted_tsv_cell_may_span_lines(read_table, row):
    header = row.format("本文").replace("1", "id").replace("x", "url")
    assert read_table(f"{header}\n" + row.format(f"{A}\n{B}")) == [f"{A}\n{B}"]


@pytest.mark.parametrize("last_line", ["", '0\t0\t"速報"だ。\n'])
def test_unterminated_tsv_quotes_are_parsed_in_linear_time(read_table, monkeypatch, last_line):
    parsed_lines, create_reader = [], csv.reader

    def record_line(line):
        parsed_lines.append(line)
        return line

    def create_recording_reader(lines, **options):
        return create_reader(map(record_line, lines), **options)

    monkeypatch.setattr(csv, "reader", create_recording_reader)
    # Each line closes the quote of the previous line, and opens another.
    rows = "".join(f'{index}\t27"\t"{A}\n' for index in range(200))
    texts = read_table(f"id\tsize\t本文\n{rows}{last_line}", column="本文")
    assert texts[:200] == [f'"{A}'] * 200
    assert len(parsed_lines) < 3 * 200


def test_a_quoted_tsv_cell_may_start_on_the_line_where_a_parse_failed(read_table):
    text = f'id\t本文\n1\t"{A}\n2\t"{A}\n{B}"\n'
    assert read_table(text) == [f'"{A}', f"{A}\n{B}"]
