import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newslm import NewslmError
from newslm.text.normalization import normalize, normalize_with_offsets

TEXTS = (
    st.text("かｶﾞﾊﾟ\u3099e\u0301\u0344１2.,Ａ 　\0\u200b\ufeff\r\n～😀。\u2f47\U000e0100") | st.text()
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ｺﾛﾅ｢ｶﾞｲﾄﾞ｣｡", "コロナ「ガイド」。"),
        ("か\u3099んは\u309a", "がんぱ"),
        ("Ｇ７は３．５％！", "G7は3.5%!"),
        ("首相　会見\xa0後\0も", "首相 会見 後 も"),
        ("\ufeff感\u200b染", "感染"),
        ("10～20人と10〜20人", "10〜20人と10〜20人"),
        ("－5と−5", "-5と-5"),
        ("\u2f47本の\u2f08\u2f1d", "日本の人口"),
        ("\u2ed1\u2ec4\u2ed8\u2ea0\u2eef\u2ef2\u2e81\u2ef3", "長西青民竜亀厂龟"),
        ("神\u2f3eと目\u2fca", "神戸と目黒"),
        ("葛\U000e0100飾の神\ufe00社", "葛飾の神社"),
    ],
)
def test_equivalent_characters_are_folded(text, expected):
    assert normalize(text) == expected


@pytest.mark.parametrize("text", ["①②", "10²", "㈱…", "\ufa19戸", "👨‍👩‍👧❤️"])
def test_characters_whose_meaning_nfkc_would_change_are_kept(text):
    assert normalize(text) == text


def test_digits_are_folded_only_with_fold_digits():
    assert normalize("１,200人、3.5%") == "1,200人、3.5%"
    assert normalize("１,200人、3.5%", fold_digits=True) == "0人、0%"


def test_a_lone_surrogate_is_rejected():
    with pytest.raises(NewslmError, match=r"首相.*lone surrogate"):
        normalize("首相\ud83dは")


@settings(derandomize=True, database=None, deadline=None)
@given(TEXTS, st.booleans())
def test_offsets_are_strictly_increasing(text, fold_digits):
    normalized, offsets = normalize_with_offsets(text, fold_digits=fold_digits)
    assert len(offsets) == len(normalized) + 1
    assert list(offsets) == sorted(set(offsets))
    assert offsets[-1] == len(text)


def test_every_radical_becomes_one_unified_ideograph():
    radicals = [chr(code) for code in range(0x2E81, 0x2FD6) if unicodedata.name(chr(code), "")]
    names = {unicodedata.name(normalize(radical)).partition("-")[0] for radical in radicals}
    assert (len(radicals), names) == (328, {"CJK UNIFIED IDEOGRAPH"})


def test_revision_2_differs_only_in_radicals_and_variation_selectors():
    text = "".join(chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000)
    changed = set(normalize(text, revision=2)) - set(normalize(text))
    assert len(changed) == 328 + 254
    assert all("RADICAL" in name or "VARIATION" in name for name in map(unicodedata.name, changed))
