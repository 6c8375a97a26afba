import json

from newslm import NewslmError
from newslm.cli.console import print_json
from newslm.utils.logging import escape_controls, get_logger

UNESCAPED = "首相\t\x1b[2J\r\n\x9b\u2028\u202e\u3000。"
ESCAPED = "首相\\t\\x1b[2J\\r\\n\\x9b\\u2028\\u202e\u3000。"


def test_only_control_characters_are_escaped():
    assert (
        escape_controls(UNESCAPED)
        == escape_controls(ESCAPED)
        == str(NewslmError(UNESCAPED))
        == ESCAPED
    )


def test_a_log_message_is_escaped_for_any_handler(caplog):
    get_logger("newslm.example").warning("100%% of %s", UNESCAPED)
    assert caplog.messages == [f"100% of {ESCAPED}"]


def test_json_is_escaped_losslessly(capsys):
    print_json({"text": UNESCAPED})
    line = capsys.readouterr().out.removesuffix("\n")
    assert line == escape_controls(line) and json.loads(line) == {"text": UNESCAPED}
