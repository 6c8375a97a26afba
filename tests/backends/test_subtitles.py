import pytest

from newslm import NewslmError

FILES = {
    "x.srt": """1
00:00:01,000 --> 00:00:02,000
{\\an8}<font color="red">秋祭り</font>が
開かれた。

2
00:00:02,000 --> 00:00:03,000
2020
""",
    "x.vtt": """WEBVTT
Kind: captions

STYLE
::cue { color: red }

opening
00:01.000 --> 00:02.000 align:start
<v 甲田><ruby>秋<rt>あき</rt></ruby>祭りが開かれた。

NOTE 後で確認する

closing
00:02.000 --> 00:03.000
2020
""",
    "rolling.vtt": """WEBVTT

00:01.000 --> 00:02.000
秋祭りが<00:00:01.500><c>開かれた。</c>

00:02.000 --> 00:02.010
秋祭りが開かれた。

00:02.010 --> 00:03.000
秋祭りが開かれた。
2020
""",
    "x.sbv": "0:00:01.000,0:00:02.000\n秋祭りが開かれた。\n\n0:00:02.000,0:00:03.000\n2020\n",
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp932"])
@pytest.mark.parametrize("name", FILES)
def test_only_cue_text_is_read(read_sentences, name, encoding):
    data = FILES[name].replace("\n", "\r\n").encode(encoding)
    assert read_sentences(name, data, clean=False) == ["秋祭りが開かれた。", "2020"]


def test_a_file_without_cues_is_rejected(read_sentences):
    with pytest.raises(NewslmError, match=r"x\.srt is not valid SubRip"):
        read_sentences("x.srt", "秋祭りが開かれた。")
