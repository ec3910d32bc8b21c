"""The `jaxbai` command."""

import argparse
import gc
import io
import re
import signal
import sys
from collections.abc import Sequence
from typing import Any

from jaxbai.cli import conclusions, experiments, reproduce, run, tune


class _Parser(argparse.ArgumentParser):
    """Takes -1,-2 and -1e-3 for values, as argparse itself does from Python 3.14."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._negative_number_matcher = re.compile(r"-\.?\d")


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label may be beyond the console's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(
        prog="jaxbai",
        description="Find the best of K noisy options, wrong at most delta of the time.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (run, tune, experiments, conclusions, reproduce):
        command.add_to(commands)
    options = parser.parse_args(arguments)
    try:
        options.action(options)
    except (ValueError, TypeError, OSError, ImportError) as error:
        parser.exit(2, f"jaxbai: {error}\n")


def script() -> None:
    """`main` as a process of its own, which Ctrl-C ends at once and without a traceback."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.freeze()  # Tracing sets off many collections, which need not walk all that was imported.
    main()
