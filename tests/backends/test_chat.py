import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newslm import NewslmError
from newslm.data import read_records

EXPORTS = {
    "LINE": """[LINE] 家族のトーク履歴
保存日時：2021/10/03 21:00

2021/10/02(土)
18:00\t\t丙野が参加しました。
18:01\t丙野\t祭りに行く？
18:02\t丁村 花\t[写真]
18:03\t丁村 花\t"行くよ
""駅""で会おう"

2021/10/03(日)
午前9:00\t丙野\t☎ 通話時間 0:31
午前9:05\t丙野\t楽しかった。
""",
    "WhatsApp for Android": """2021/10/02 18:00 - メッセージは暗号化されています。
2021/10/02 18:01 - 丙野: 祭りに行く？
2021/10/02 18:02 - 丁村 花: <メディアなし>
2021/10/02 18:03 - 丁村 花: 行くよ
"駅"で会おう
2021/10/03 9:05 - 丙野: 楽しかった。
""",
    "WhatsApp for iOS": """[2021/10/02 18:01:00] 丙野: 祭りに行く？
\u200e[2021/10/02 18:02:00] 丁村 花: \u200e画像は含まれていません
[2021/10/02 18:03:00] 丁村 花: 行くよ
"駅"で会おう
[2021/10/03 9:05:00] 丙野: 楽しかった。
""",
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_read_as_its_messages(read_sentences, tmp_path, name, encoding):
    sentences = read_sentences("x.txt", EXPORTS[name].replace("\n", "\r\n").encode(encoding))
    assert sentences == ["祭りに行く?", "行くよ", '"駅"で会おう', "楽しかった。"]
    records = read_records(tmp_path / "x.txt", label_column="speaker")
    assert [record.label for record in records] == ["丙野", "丁村 花", "丙野"]


@pytest.mark.parametrize(
    "template", ["18:0{} {} 了解です", "[18:0{}] <{}> 了解です", "[2021/10/02 18:0{}] {}\n了解です"]
)
def test_an_unsupported_chat_log_is_rejected(read_sentences, template):
    text = "\n".join(template.format(minute, "甲乙"[minute % 2]) for minute in range(6))
    with pytest.raises(NewslmError, match=r"chat log in an unsupported format.*backend='text'"):
        read_sentences("x.txt", text)
    assert read_sentences("x.txt", text, backend="text")[-1].endswith("了解です")


def test_a_news_timeline_is_not_a_chat_log(read_sentences):
    lines = ["9:00 首相 官邸に到着", "9:30 閣議 予算案を決定", "11:00 知事 会見", "12:00 株価 反発"]
    assert read_sentences("x.txt", "\n".join(lines)) == lines


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(["9:05", "\t", "\n", "甲", '"', "2021/10/02", " ", "- ", ": "])))
def test_arbitrary_text_raises_no_unexpected_exception(tmp_path_factory, parts):
    (path := tmp_path_factory.getbasetemp() / "chat.txt").write_text("".join(parts), "utf-8")
    try:
        assert all(isinstance(record.text, str) for record in read_records(path, backend="chat"))
    except NewslmError as error:
        assert "unsupported format" in str(error)
