"""The `jaxbai` command."""

import argparse
from collections.abc import Sequence

from jaxbai.cli import reproduce, run


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="jaxbai", description="Find the best of K noisy options, wrong at most δ of the time."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (run, reproduce):
        command.add_to(commands)
    options = parser.parse_args(arguments)
    try:
        options.action(options)
    except (ValueError, TypeError, OSError) as error:
        parser.exit(2, f"jaxbai: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "jaxbai: interrupted\n")
