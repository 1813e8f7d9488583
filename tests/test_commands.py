"""The command reference is the command line's own help. Run this module to write it again."""

import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from roadgraph.cli.app import app

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
NAMES = [command.name or command.callback.__name__ for command in app.registered_commands]
INTRO = """# Command reference

A command exits with 0 on success, with 1 and one line on standard error for bad input, and with 2 for bad
usage. Progress shows on standard error when that is a terminal. An output appears only once it is whole.
"""


def reference():
    helps = {
        name: CliRunner().invoke(app, [name, "--help"], prog_name="roadgraph", terminal_width=100).output
        for name in NAMES
    }
    return INTRO + "".join(f"\n## {name}\n\n```text\n{text}```\n" for name, text in helps.items())


def test_the_reference_lists_every_command_and_option():
    def words(text):
        return [word for word in text.split() if word.startswith("--") or word in NAMES]

    assert words(PAGE.read_text("utf-8")) == words(reference())


def test_the_module_runs_as_a_program():
    assert subprocess.check_output([sys.executable, "-m", "roadgraph", "--version"], text=True)[0].isdigit()


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
