"""`jaxbai status` and `jaxbai analyze`, whose exit status tells whether there is a verdict."""

import json
import math
from argparse import Namespace
from typing import TYPE_CHECKING, Any

import jaxbai as jb
from jaxbai.cli import options as shared
from jaxbai.cli.text import printable

if TYPE_CHECKING:
    import pandas as pd

UNDECIDED, WITHHELD = 3, 4
_EXITS = (
    f"It exits with 0 for a verdict, {UNDECIDED} for none yet, and {WITHHELD} if it is withheld."
)
_PENDING_SHOWN = 10


def add_to(commands: Any) -> None:
    summary = "say how an experiment stands, and what it waits for"
    status = commands.add_parser("status", help=summary, description=summary, epilog=_EXITS)
    shared.add_experiment(status)
    status.set_defaults(action=_status)

    summary = "give the conclusion from a log of answers or of totals"
    analyze = commands.add_parser("analyze", help=summary, description=summary, epilog=_EXITS)
    file = shared.add_file(analyze, "the log, by default from standard input")
    file.add_argument("--count", metavar="COLUMN", help="the reward is the total of so many pulls")
    file.add_argument("--batch", metavar="COLUMN", help="such as the day, within which to compare")
    file.add_argument("--task", metavar="COLUMN", help="every arm has a row for each task")
    shared.add_stated_noise(analyze)
    shared.add_settings(analyze, sample_cost=False)
    shared.add_json(analyze)
    analyze.set_defaults(action=_analyze)


def _status(options: Namespace) -> None:
    experiment = jb.Experiment.open(options.experiment)
    _finish(options, experiment.conclusion(), experiment.pending(), experiment.done)


def _analyze(options: Namespace) -> None:
    names = ("arm", "reward", "count", "batch", "task", *shared.FORM)
    settings = shared.given(options, (*names, "delta", "epsilon", "key", "minimize"))
    rewards = shared.stated_noise(options)
    with shared.input_table(options) as table:
        conclusion = jb.analyze(table, rewards=rewards, **settings)
    _finish(options, conclusion, None, True)


def _finish(
    options: Namespace, conclusion: jb.Conclusion, pending: "pd.DataFrame | None", ended: bool
) -> None:
    print(_as_json(conclusion, pending) if options.json else _as_text(conclusion, pending))
    if conclusion.best is None:
        raise SystemExit(WITHHELD if conclusion.withheld and ended else UNDECIDED)


def _as_text(conclusion: jb.Conclusion, pending: "pd.DataFrame | None") -> str:
    if pending is None or pending.empty:
        return str(conclusion)
    shown = pending.head(_PENDING_SHOWN)[["arm", "task", "held", "lease"]]
    shown = shown.assign(lease=shown["lease"].round()).map(printable).reset_index()
    title = f"{len(pending):,} pulls await answers, and {pending['held'].max():,} answers are held:"
    return f"{conclusion}\n\n{title}\n{shown.to_string(index=False)}"


def _as_json(conclusion: jb.Conclusion, pending: "pd.DataFrame | None") -> str:
    names = ("best", "leader", "plausible", "samples", "withheld")
    content = {name: getattr(conclusion, name) for name in names}
    content["epsilon"] = conclusion.epsilon if math.isfinite(conclusion.epsilon) else None
    for name, table in (("table", conclusion.table), ("pending", pending)):
        if table is not None:
            content[name] = json.loads(shared.json_rows(table.reset_index()))
    return json.dumps(content)
