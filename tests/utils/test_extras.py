import sys

import pytest

from newslm.utils import extras


@pytest.mark.parametrize(
    ("has_pip", "uv_path", "executable", "expected"),
    [
        (True, None, "/env/python", '/env/python -m pip install "a>=1" "b"'),
        (True, "/bin/uv", "/my env/python", '"/my env/python" -m pip install "a>=1" "b"'),
        (False, None, "/env/python", 'uv pip install "a>=1" "b" --python /env/python'),
        (False, "/bin/uv", "/env/python", '/bin/uv pip install "a>=1" "b" --python /env/python'),
    ],
)
def test_the_install_command_targets_the_running_interpreter(
    monkeypatch, has_pip, uv_path, executable, expected
):
    monkeypatch.setattr(extras, "find_spec", lambda name: has_pip)
    monkeypatch.setattr(sys, "executable", executable)
    monkeypatch.delenv("UV", raising=False)
    if uv_path:
        monkeypatch.setenv("UV", uv_path)
    assert extras.format_install_command("a>=1", "b") == expected
