"""Reading examples out of the manual, and running them as a user would."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.conftest import ROOT

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def fenced(text, language="python"):
    return [code for named, code in _FENCED.findall(text) if named == language]


def command_lines(text):
    """The indented lines that run shardtool or jq, joined where a pipeline goes on."""
    text = re.sub(r"\s*\\\n\s+|(?<=\|)\n\s+", " ", _FENCED.sub("", text))
    return re.findall(r"^ {4}((?:shardtool|jq) .*?)(?: +# .*)?$", text, re.MULTILINE)


def shell(line, status=0):
    """Run a line in bash. Its `play` saves what it is given as the file `played`."""
    if re.search(r"\bjq\b", line) and not shutil.which("jq"):
        pytest.skip("jq is not installed")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", f'play() {{ cat "$@" > played; }}\n{line}'],
        env=os.environ | {"PATH": path, "HOME": str(Path.cwd())},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert done.returncode == status, done.stderr
    return done
