import pytest

from newslm import Corpus, NewslmError
from newslm.data import read_records

RSS = """<?xml version="1.0" encoding="{}"?>
<rss version="2.0" xmlns:content="http://purl.org/rss/1.0/modules/content/">
<channel><title>山里新聞</title><description>地域の話題</description>
<item><title>秋祭り</title><category>地域</category><description>祭りが開かれた。</description>
<content:encoded><![CDATA[<p>祭りが開かれた。</p><p>来年も続く。</p>]]></content:encoded></item>
<item><title>初雪</title><description>&lt;p&gt;峠に雪が降った。&lt;/p&gt;</description></item>
</channel></rss>"""
ATOM = """<?xml version="1.0" encoding="{}"?>
<feed xmlns="http://www.w3.org/2005/Atom"><title>山里新聞</title>
<entry><title>秋祭り</title><category term="地域"/><summary>祭りが開かれた。</summary>
<content type="html">&lt;p&gt;祭りが開かれた。&lt;/p&gt;来年も続く。</content></entry>
<entry><title>初雪</title><content type="text">峠に雪が降った。</content></entry></feed>"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "shift_jis"])
@pytest.mark.parametrize(
    ("name", "template"),
    [("x.xml", RSS), ("x.atom", ATOM), ("feed", RSS)],
    ids=["RSS", "Atom", "no extension"],
)
def test_each_field_of_the_entries_can_be_read(read_sentences, name, template, encoding):
    data = template.format(encoding.removesuffix("-sig")).encode(encoding)
    assert read_sentences(name, data) == ["祭りが開かれた。", "来年も続く。", "峠に雪が降った。"]
    assert read_sentences(name, data, column="title") == ["秋祭り", "初雪"]
    assert read_sentences(name, data, column="description") == [
        "祭りが開かれた。",
        "峠に雪が降った。",
    ]


def test_other_xml_is_skipped_in_a_directory_and_rejected_by_name(tmp_path, caplog):
    (tmp_path / "feed.xml").write_text(RSS.format("utf-8"), "utf-8")
    (tmp_path / "sitemap.xml").write_text("<urlset></urlset>", "utf-8")
    assert [r.label for r in read_records(tmp_path, label_column="category")] == ["地域", None]
    assert "sitemap.xml" in caplog.text
    with pytest.raises(NewslmError, match=r"no backend reads .*sitemap\.xml"):
        Corpus.read(tmp_path / "sitemap.xml")


def test_a_truncated_feed_logs_a_warning(read_sentences, caplog):
    text = RSS.format("utf-8").partition("<item><title>初雪")[0]
    assert read_sentences("x.rss", text, column="title") == ["秋祭り"]
    assert "malformed" in caplog.text


def test_content_that_is_a_path_is_not_opened(read_sentences, tmp_path):
    (tmp_path / "other.xml").write_text(RSS.format("utf-8"), "utf-8")
    with pytest.raises(NewslmError, match="not an RSS or Atom feed"):
        read_sentences("x.rss", str(tmp_path / "other.xml"))
