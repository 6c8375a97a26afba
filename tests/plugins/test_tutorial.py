from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["newslm_sudachi.py", "pyproject.toml"])
def test_the_tutorial_quotes_the_example_plugin_verbatim(name):
    shipped = (ROOT / "examples/newslm-sudachi" / name).read_text(encoding="utf-8")
    assert shipped in (ROOT / "docs/plugins.md").read_text(encoding="utf-8")
