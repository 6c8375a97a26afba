import sys

import pytest

from newslm import Corpus, NewslmError

SENTENCES = [
    "山間の町で十年ぶりに秋祭りが開かれた。",
    "保存会によると、担ぎ手が足りないため中断していたが、移住してきた若者らが加わって再開にこぎ着けた。",
    "来年も続ける予定だ。",
]
ARTICLE = """<p>山間の町で<ruby>十年<rp>(</rp><rt>じゅうねん</rt><rp>)</rp></ruby>ぶりに\
<b>秋祭り</b>が
  開かれた。保存会によると、担ぎ手が足りないため中断していたが、\
<a href="/1">移住</a>してきた若者らが加わって再開にこぎ着けた。</p>
<p>来年も続ける予定だ。</p>"""
LINKS = '<ul><li><a href="/">ホーム</a></li><li><a href="/login">ログイン</a></li></ul>'
LAYOUTS = {
    "semantic": f"<nav>{LINKS}</nav><article>{ARTICLE}</article><footer>著作権表示</footer>",
    "divs": f'<div id="menu">{LINKS}</div><div class="entry-content">{ARTICLE}</div>',
    "no classes": f"<div>{LINKS}</div><div>{ARTICLE}</div><div>{LINKS * 20}</div>",
    "line breaks": f"{LINKS}<div>{'<br>'.join(SENTENCES)}</div><div id='foot'>著作権表示</div>",
    "table": f"<table><tr><td>{LINKS}</td><td>{ARTICLE}</td></tr></table>",
}


def create_page(body):
    script = "var counter = 0;\n" * 20_000  # longer than the buffer for encoding detection
    return f"<!DOCTYPE html><html><head><script>{script}</script></head><body>{body}</body></html>"


@pytest.mark.parametrize("encoding", ["utf-8", "cp932", "euc_jp", "utf-16"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_article_is_read(read_sentences, layout, encoding):
    assert read_sentences("x.html", create_page(LAYOUTS[layout]).encode(encoding)) == SENTENCES


def test_a_page_without_an_extension_is_detected(read_sentences):
    assert read_sentences("index.php", create_page(LAYOUTS["semantic"])) == SENTENCES


def test_saved_frames_and_empty_pages_are_skipped(tmp_path, caplog):
    (tmp_path / "x_files").mkdir()
    for name, body in ("x.html", ARTICLE), ("x_files/ad.html", "<p>広告です。</p>"), ("y.html", ""):
        (tmp_path / name).write_text(create_page(body), "utf-8")
    assert list(Corpus.read(tmp_path)) == list(Corpus.from_texts("".join(SENTENCES)))
    assert "y.html: no article" in caplog.text


def test_a_missing_extra_gives_the_install_command(read_sentences, monkeypatch):
    monkeypatch.setitem(sys.modules, "trafilatura", None)
    with pytest.raises(NewslmError, match='pip install "trafilatura'):
        read_sentences("x.html", create_page(ARTICLE))
