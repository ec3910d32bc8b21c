"""`jaxbai tune`."""

from argparse import Namespace, RawDescriptionHelpFormatter
from pathlib import Path
from typing import Any

import jaxbai as jb
from jaxbai.cli import options as shared
from jaxbai.storage.files import require_writable

_EXAMPLES = """examples:
  jaxbai tune PSWSE --means 2,1.5,1,0.5,0 --sigma 10 --decay 1
  jaxbai tune PacedElimination --means 1,0,0 --means 2,1.8,0 --sigma 10 --decay 1 --over wait
"""


def add_to(commands: Any) -> None:
    summary = "find a policy's cheapest settings that keep its guarantee"
    parser = commands.add_parser(
        "tune",
        help=summary,
        description=f"{summary}; repeat --means to give several plausible instances",
        epilog=_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "policy",
        metavar="POLICY",
        help="PSWSE, WTCS or PacedElimination, as NAME or NAME:setting=value,…",
    )
    parser.add_argument("--over", nargs="+", metavar="NAME", help="what to tune (default: all)")
    parser.add_argument("--seeds", type=int, help="runs for each candidate (default: up to 2000)")
    parser.add_argument("--history", type=Path, metavar="CSV", help="write the search's history")
    shared.add_gaussian(parser)
    shared.add_round(shared.add_file(parser, "or the arms from a pilot, with a row for each pull"))
    shared.add_settings(parser)
    parser.set_defaults(action=_tune)


def _tune(options: Namespace) -> None:
    if options.csv or options.round:
        bandit = shared.from_pilot(options)
    else:
        bandit = shared.gaussian(options, shared.means(options))
    over = options.over and ",".join(options.over).split(",")
    policy = shared.parse_policy(options.policy, bandit)
    if options.history:
        require_writable(options.history)
    tuned = jb.tuning.tune(
        policy, bandit, over=over, seeds=options.seeds, **shared.settings(options)
    )
    try:  # Neither the file nor the printout is lost for a fault in the other.
        if options.history:
            tuned.history.to_csv(options.history, index=False)
    finally:
        print(tuned)
