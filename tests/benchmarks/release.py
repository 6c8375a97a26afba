"""Running code under release 0.2.1, which is installed in a separate environment."""

import json
import os
import subprocess
import sys
import tempfile

VARIABLE = "NEWSLM_RELEASE_PYTHON"


def run(code, *arguments):
    """Run `code` with `arguments` in that environment, and parse its last output line as JSON."""
    if not (python := os.environ.get(VARIABLE)):
        sys.exit(f"set {VARIABLE} to the python of an environment that has newslm 0.2.1")
    command = [python, "-I", "-c", code, *map(str, arguments)]
    output = subprocess.check_output(command, cwd=tempfile.gettempdir(), encoding="utf-8")
    return json.loads(output.splitlines()[-1])
