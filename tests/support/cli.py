"""Runs the real command line in a process of its own."""

import json
import os
import subprocess
import sys


def tune(*arguments, cwd=None, env=None, code=0, timeout=300, stdin="", python=sys.executable, **as_user):
    result = subprocess.run(
        [python, "-m", "tuner", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
        **as_user,
    )
    assert code is None or result.returncode == code, result.stdout + result.stderr
    if result.returncode == 2:
        assert "Traceback" not in result.stderr
    return result


def tune_json(*arguments, **options):
    return json.loads(tune(*arguments, "--json", **options).stdout)
