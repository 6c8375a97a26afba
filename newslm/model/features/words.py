"""The properties of a word that feature extraction reads."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple
from zlib import crc32

import numpy as np

from newslm.model.features.pos_tags import Role, classify_word
from newslm.utils.arrays import Ints, Mask

END = 1
"""The word hash and class hash of a sentence's end. Before its start, both are 0."""


def hash_text(text: str) -> int:
    """Return a 32-bit hash that is neither 0 nor `END`."""
    return crc32(text.encode()) + END + 1


class NounType(IntEnum):
    """Coarse semantic types, to which a sparse (noun, predicate) feature backs off."""

    PERSON = 1
    ORGANIZATION = 2
    LOCATION = 3
    EVENT = 4
    QUANTITY = 5
    TIME = 6
    ACTION = 7
    OTHER = 8
    CLAUSE = 9


# The head of a Japanese compound is its last element, so a suffix determines the type. Which
# predicates accept which type is learned from the corpus.
_SUFFIXES_BY_TYPE = {
    NounType.PERSON: "氏 人 者 員 長 相 官 王 手 督 家 師 士 生 子 女 男 児 君 民 客 ら さん たち "
    "達 男性 女性 少年 領 臣 知事 被告 優 妻 夫 母 父 親 皇 席 代表 教授 兵 将",
    NounType.ORGANIZATION: "省 庁 局 社 党 府 警 軍 団 隊 所 院 盟 構 国 側 署 聞 協会 議会 国会 "
    "チーム リーグ クラブ グループ 企業 銀行 警察 裁 学校 大学 機関 組織 政権 団体 通信 メディア "
    "センター 本部 課 紙 勢力 組合 連合 店",
    NounType.LOCATION: "市 県 町 村 区 州 島 駅 場 内 沖 地 域 港 道 線 館 園 部 洋 海 上 方",
    NounType.EVENT: "会 戦 式 祭 故 件 震 災 挙 試合 オリンピック 五輪 杯 カップ レース 会見 会議 "
    "イベント",
    NounType.QUANTITY: "数 率 額 高 量 度 格 % 円 ドル 割 倍 上げ 売上 金 費 値",
    NounType.TIME: "日 月 年 時 分 頃 ごろ 夜 朝 後 前 週 期",
    NounType.CLAUSE: "こと もの",
}
_TYPE_BY_SUFFIX = {
    suffix: noun_type
    for noun_type, suffixes in _SUFFIXES_BY_TYPE.items()
    for suffix in suffixes.split()
}
_PROPER_NOUN_TYPES = {
    hash_text(f"名詞-固有名詞-{subtag}"): noun_type
    for subtag, noun_type in [
        ("人名-一般", NounType.PERSON),
        ("人名-姓", NounType.PERSON),
        ("人名-名", NounType.PERSON),
        ("地名-国", NounType.ORGANIZATION),
        ("地名-一般", NounType.LOCATION),
        ("一般", NounType.ORGANIZATION),
    ]
}
_PERSON_NAME_CLASSES = [
    key for key, value in _PROPER_NOUN_TYPES.items() if value == NounType.PERSON
]
_ADVERBIAL_NOUN = hash_text("名詞-普通名詞-副詞可能")


class WordFeatures(NamedTuple):
    """A batch of words. An index stores the first four fields, and `noun_type` is derived."""

    word_hash: Ints
    class_hash: Ints
    roles: Ints
    frequency: Ints
    """The approximate count in the latest training corpus, or 0 if the word is rare there."""
    noun_type: Ints

    def has_role(self, roles: int) -> Mask:
        return self.roles & roles > 0

    def is_name(self) -> Mask:
        """Whether each word is a person's name, or a noun too rare to be classified reliably."""
        is_rare_noun = (
            (self.frequency == 0) & self.has_role(Role.CONTENT) & self.has_role(Role.NOMINAL)
        )
        return np.isin(self.class_hash, _PERSON_NAME_CLASSES) | is_rare_noun

    def select(self, indices: Ints) -> "WordFeatures":
        return WordFeatures(*(field.take(indices) for field in self))


def classify_in_context(words: Sequence[str], index: int) -> tuple[int, int]:
    """Return the class hash and roles of `words[index]`."""
    before, after = words[max(0, index - 2) : index], words[index + 1 : index + 3]
    word_class, roles = classify_word("".join(before), words[index], "".join(after))
    return hash_text(word_class), roles


def append_noun_types(texts: Sequence[str], table: Ints) -> Ints:
    """Extend the four stored fields of `texts` to a (5, len(texts)) table of `WordFeatures`."""
    noun_types = list(map(_infer_noun_type, texts, table[1].tolist(), table[2].tolist()))
    return np.vstack([table, np.array(noun_types, np.int64)])


def _infer_noun_type(text: str, class_hash: int, roles: int) -> int:
    if not roles & Role.NOMINAL:
        return 0
    known_type = (
        _PROPER_NOUN_TYPES.get(class_hash)
        or _TYPE_BY_SUFFIX.get(text)
        or _TYPE_BY_SUFFIX.get(text[-2:])
    )
    if known_type:
        return known_type
    if roles & Role.VERBAL_NOUN:
        return NounType.ACTION
    if roles & Role.NUMBER:
        return NounType.QUANTITY
    default_type = NounType.TIME if class_hash == _ADVERBIAL_NOUN else NounType.OTHER
    return _TYPE_BY_SUFFIX.get(text[-1:], default_type)
