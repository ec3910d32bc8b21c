"""`jaxbai start`, `ask` and `tell`: a live experiment, from the shell."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

import jaxbai as jb
from jaxbai.cli import options as shared
from jaxbai.cli.text import inert

FINISHED = 5


def add_to(commands: Any) -> None:
    summary = "start an experiment in a file; with the same settings, it leaves one as it is"
    start = commands.add_parser("start", help=summary, description=summary)
    start.add_argument("experiment", type=Path, metavar="FILE", help="the database to make")
    start.add_argument("--arms", nargs="+", required=True, metavar="NAME", help="their names")
    start.add_argument("--policy", help="as for run (default: the recommended one)")
    start.add_argument(
        "--batch", type=int, metavar="N", help="work in batches; Race then takes their totals"
    )
    start.add_argument("--tasks", type=Path, metavar="FILE", help="a benchmark: a task a line")
    start.add_argument("--lease", type=float, metavar="SECONDS", help="(default: an hour)")
    shared.add_stated_noise(start).add_argument(
        "--costs", type=float, nargs=2, metavar=("LOW", "HIGH"), help="find the best ratio"
    )
    shared.add_settings(start)
    start.set_defaults(action=_start)

    summary = "print the pulls to make, or for totals each arm's share of the next batch"
    epilog = f"It exits with {FINISHED} once the experiment is done."
    ask = commands.add_parser("ask", help=summary, description=summary, epilog=epilog)
    shared.add_experiment(ask)
    ask.add_argument("-n", type=int, help="take a lease on up to N pulls that nobody holds")
    ask.set_defaults(action=_ask)

    summary = "give answers: the columns id, reward and any cost, or arm, count and total"
    tell = commands.add_parser("tell", help=summary, description=summary)
    shared.add_experiment(tell)
    tell.add_argument("csv", nargs="?", type=Path, metavar="ANSWERS", help="(default: stdin)")
    tell.add_argument("--squares", metavar="COLUMN", help="for totals, the sum of squared rewards")
    tell.add_argument("--decimal", metavar="MARK", help="'.' or ',', where it is in doubt")
    tell.add_argument("--cancel", type=int, nargs="+", metavar="ID", help="give these up instead")
    tell.set_defaults(action=_tell)


def _start(options: Namespace) -> None:
    rewards, costs = shared.stated_noise(options), options.costs and jb.Bounded(*options.costs)
    changing = rewards.decay or rewards.floor or rewards.correlation
    recommended = "Betting" if costs else "PacedElimination" if changing else "Race"
    lines = options.tasks and options.tasks.read_text("utf-8-sig").splitlines()
    jb.Experiment.open(
        options.experiment,
        shared.batched(shared.parse_policy(options.policy or recommended), options.batch),
        options.arms,
        rewards,
        costs=costs,
        tasks=lines and [line.strip() for line in lines if line.strip()],
        minimize=options.minimize,
        lease=options.lease,
        **shared.settings(options),
    )


def _ask(options: Namespace) -> None:
    import pandas as pd  # slow to import

    experiment = jb.Experiment.open(options.experiment)
    if _takes_totals(experiment):
        shared.refuse(options, ["n"], "does not go with totals, whose batches may have any size")
        table = experiment.allocation().reset_index()
    else:
        rows = [(*pull, pull.task) for pull in experiment.ask(options.n)]
        table = pd.DataFrame(rows, columns=["id", "arm", "round", "task"])
    if options.json:
        print(shared.json_rows(table))
    else:
        table.map(inert).to_csv(sys.stdout, index=False, lineterminator="\n")
    if experiment.done:
        raise SystemExit(FINISHED)


def _tell(options: Namespace) -> None:
    from jaxbai.tables import read_table  # pandas is slow to import

    experiment = jb.Experiment.open(options.experiment)
    if options.cancel:
        experiment.cancel(options.cancel)
        return
    by_totals = _takes_totals(experiment)
    key, *roles = ["arm", "count", "total"] if by_totals else ["id", "reward"]
    roles += ["cost"] * (experiment.settings["costs"] is not None)
    numbers = {role: role for role in roles} | shared.given(options, ["squares"] * by_totals)
    with shared.input_table(options) as data:
        table = read_table(
            data, labels={"key": key}, numbers=numbers, decimal=options.decimal, totals="keep"
        )
        names, codes = table.labels["key"].names, table.labels["key"].codes
        table.require("key", np.bincount(codes)[codes] == 1, "which is given twice")
        answers = np.column_stack([table.numbers[role][:] for role in numbers]).tolist()
        texts = [str(names[code]) for code in codes]
        if by_totals:
            arms = {str(text): arm for arm in experiment.arms for text in (inert(arm), arm)}
            experiment.observe({arms.get(x, x): row for x, row in zip(texts, answers, strict=True)})
        else:
            table.require("key", np.char.isdecimal(texts), "but an id is a whole number")
            rows = (row if len(row) > 1 else row[0] for row in answers)
            experiment.tell(dict(zip(map(int, texts), rows, strict=True)))


def _takes_totals(experiment: jb.Experiment) -> bool:
    policy = experiment.settings["policy"]
    return policy["type"] == "Race" and policy["batch"] is not None
