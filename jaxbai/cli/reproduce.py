"""`jaxbai reproduce`."""

from argparse import Namespace
from importlib import import_module
from pathlib import Path
from typing import Any

from jaxbai.storage.files import require_writable

NAMES = {
    "decaying": "the four experiments of the decreasing-variance paper",
    "ratio": "the three figures of the reward-to-cost paper",
    "classical": "the classical policies beside their published table",
    "tuning": "the decreasing-variance experiments with tuned settings",
}


def add_to(commands: Any) -> None:
    summary = "simulate a paper's experiments, and write their figures and a CSV table"
    parser = commands.add_parser("reproduce", help=summary, description=summary)
    listing = "; ".join(f"{name}: {meaning}" for name, meaning in NAMES.items())
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{listing} (default: all)")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    parser.add_argument("--seeds", type=int, help="runs a point, in place of each one's default")
    parser.set_defaults(action=_reproduce)


def _reproduce(options: Namespace) -> None:
    if unknown := [name for name in options.names if name not in NAMES]:
        raise ValueError(f"cannot reproduce {unknown[0]!r}; choose from {', '.join(NAMES)}")
    if options.seeds is not None and options.seeds < 1:
        raise ValueError(f"--seeds must be at least 1; got {options.seeds}")
    options.out.mkdir(parents=True, exist_ok=True)
    names = options.names or NAMES
    for name in names:
        require_writable(options.out / f"{name}.csv")
    for name in names:
        module = import_module(f"jaxbai.reproduce.{name}")
        seeds = module.SEEDS if options.seeds is None else options.seeds
        for path in module.reproduce(options.out, seeds):
            print(path)
