import atexit
import gc
import io
import logging

import pytest

from newslm.cli import main

# `load_model` freezes the test process's objects too. Triton would report them as leaks at exit.
atexit.register(gc.unfreeze)


@pytest.fixture
def run_command(monkeypatch, capsys, tmp_path):
    """A function that calls `main` in `tmp_path` and returns (exit status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("newslm")

    def run_main(*arguments, stdin=b""):
        monkeypatch.setattr(logger, "handlers", [])
        monkeypatch.setattr("sys.argv", ["newslm", *map(str, arguments)])
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = 0
        try:
            main()
        except SystemExit as system_exit:
            status = system_exit.code
        return status, *capsys.readouterr()

    yield run_main
    logger.setLevel(logging.NOTSET)
