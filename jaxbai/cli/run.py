"""`jaxbai run`."""

from argparse import Namespace
from typing import Any

import jaxbai as jb
from jaxbai.cli import options as shared

_EXAMPLES = """examples:
  jaxbai run PSWSE LUCB --means 2,1.5,1,0.5,0 --sigma 10 --decay 1
"""


def add_to(commands: Any) -> None:
    summary = "simulate one or several policies, and print what each costs"
    parser = commands.add_parser("run", help=summary, description=summary)
    parser.add_argument("policies", nargs="+", metavar="POLICY")
    shared.add_gaussian(parser)
    shared.add_settings(parser)
    parser.add_argument("--seeds", type=int, default=1000)
    parser.set_defaults(action=_run)


def _run(options: Namespace) -> None:
    bandit = shared.gaussian(options)
    for text in options.policies:
        policy = shared.parse_policy(text, bandit)
        print(jb.run(policy, bandit, seeds=options.seeds, **shared.settings(options)).summary())
