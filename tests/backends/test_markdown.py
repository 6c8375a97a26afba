import pytest

BODY = """
# 秋祭り

町で**「秋祭り」**が
[十年ぶり](https://example.com/ "題")に開かれた[^1]。

![神輿](a.png)

```python
print("雨だ。")
```

    indented = "code"

| 年 | 人数 |
|---|---|
| 2020 | 百人 |

$$
x = 1
$$

:::message
会費は$5と`$10`だ。
:::

- [x] 準備する
- 片付ける

> 来年も続く。<!-- 下書き -->

[^1]: 保存会の記録による。
"""
EXPECTED = [
    "秋祭り",
    "町で「秋祭り」が十年ぶりに開かれた。",
    "会費は$5と$10だ。",
    "準備する",
    "片付ける",
]
EXPECTED += ["来年も続く。", "保存会の記録による。"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "front_matter", ["", "\ufeff---\ntitle: 題\n---\n", '+++\ntitle = "題"\n+++\n']
)
def test_only_prose_is_read(read_sentences, front_matter, newline):
    assert read_sentences("x.md", (front_matter + BODY).replace("\n", newline)) == EXPECTED


def test_lines_without_a_terminator_stay_separate(read_sentences):
    assert read_sentences("x.md", "朝は晴れ\n夜は雨\n") == ["朝は晴れ", "夜は雨"]
