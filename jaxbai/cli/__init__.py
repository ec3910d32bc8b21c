"""The `jaxbai` command."""

import argparse
import gc
import signal
from collections.abc import Sequence

from jaxbai.cli import reproduce, run, tune


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="jaxbai", description="Find the best of K noisy options, wrong at most δ of the time."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (run, tune, reproduce):
        command.add_to(commands)
    options = parser.parse_args(arguments)
    try:
        options.action(options)
    except (ValueError, TypeError, OSError) as error:
        parser.exit(2, f"jaxbai: {error}\n")


def script() -> None:
    """`main` as a process of its own, which Ctrl-C ends at once and without a traceback."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.freeze()  # Tracing sets off many collections, which need not walk all that was imported.
    main()
