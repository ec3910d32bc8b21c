"""`jaxbai run`."""

from argparse import Namespace, RawDescriptionHelpFormatter
from pathlib import Path
from textwrap import fill
from typing import Any

import jaxbai as jb
from jaxbai.cli import options as shared
from jaxbai.core.bandit import Bandit
from jaxbai.simulation.batch import Batch
from jaxbai.storage.files import require_writable

_POLICIES = f"policies: {shared.POLICY_NAMES}. WTCS and GenieAided are told the true gaps."
_EPILOG = f"""{fill(_POLICIES, 90)}

examples:
  jaxbai run PSWSE PacedElimination --means 2,1.5,1,0.5,0 --sigma 10 --decay 1
  jaxbai run PSWSE:period=1,wait=350 --means 2,1.5,1,0.5,0 --sigma 10 --decay 1
  jaxbai run TopTwo Betting --means 0.3,0.2,0.2 --bernoulli --batch 100
  jaxbai run --csv runs.csv --arm model --reward resolved --cost dollars --delta 0.05
  jaxbai run --csv leaderboard.csv --task question --delta 0.05
  jaxbai run --csv pilot.csv --arm channel --reward strength --round second
"""
_LOG_OPTIONS = ("task", "replace", "cost", "weight", "count", "rewards", "costs", "repeated")
_FILE_OPTIONS = ("arm", "reward", *_LOG_OPTIONS, *shared.FORM)
_MODEL_OPTIONS = ("bernoulli", "cost_means")


def add_to(commands: Any) -> None:
    summary = "simulate one or several policies, on means or on a file of past pulls"
    parser = commands.add_parser(
        "run",
        help=summary,
        description=summary,
        epilog=_EPILOG,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "policies",
        nargs="*",
        metavar="POLICY",
        help="NAME or NAME:setting=value,… (default: the recommended one)",
    )
    model = shared.add_gaussian(parser)
    model.add_argument(
        "--bernoulli", action="store_true", default=None, help="the means are probabilities"
    )
    model.add_argument(
        "--cost-means", type=shared.numbers, nargs="+", help="find the best ratio to these"
    )

    file = shared.add_file(parser, "or the arms from a file, with a row for each past pull")
    file.add_argument(
        "--task",
        metavar="COLUMN",
        help="the file is a benchmark; without --arm and --reward, it has a column for each arm",
    )
    file.add_argument(
        "--replace",
        action="store_true",
        default=None,
        help="the benchmark's tasks are a sample from more",
    )
    shared.add_round(file)
    file.add_argument("--cost", metavar="COLUMN", help="what it cost; the goal is then the ratio")
    file.add_argument("--weight", metavar="COLUMN", help="how many times the row occurred")
    file.add_argument(
        "--count",
        metavar="COLUMN",
        help="the reward is the total, or the rate, of this many pulls of 0 or 1",
    )
    for name in ("rewards", "costs"):
        file.add_argument(
            f"--{name}",
            type=float,
            nargs=2,
            metavar=("LOW", "HIGH"),
            help=f"bounds on the {name} (default: their range)",
        )
    file.add_argument(
        "--repeated",
        action="store_true",
        default=None,
        help="--weight counts repeated rows, though the rewards look like rates",
    )

    shared.add_settings(parser)
    work = parser.add_argument_group("the simulation")
    work.add_argument("--seeds", type=int, default=1000, help="runs of each policy (default: 1000)")
    work.add_argument("--max-samples", type=int, help="cut a run off here (default: 10 million)")
    work.add_argument(
        "--batch",
        type=int,
        metavar="N",
        help="ask for N rounds' pulls at a time; for Race, N pulls",
    )
    work.add_argument(
        "--checkpoint", type=Path, metavar="DIR", help="keep progress here, and resume from it"
    )
    work.add_argument("--out", type=Path, metavar="CSV", help="write the full table")
    parser.set_defaults(action=_run)


def _run(options: Namespace) -> None:
    from jaxbai.cli import plan  # pandas is slow to import

    bandit = _bandit(options)
    names = options.policies or [_recommended(options, bandit)]
    policies = {
        name: shared.batched(shared.parse_policy(name, bandit), options.batch) for name in names
    }
    settings = shared.settings(options) | {
        "seeds": options.seeds,
        "max_samples": options.max_samples,
    }
    for policy in policies.values():  # Refuse a misfit before the others have spent any time.
        Batch(policy, bandit, **settings)
    checkpoints = {name: _checkpoint(options.checkpoint, name) for name in policies}
    if options.out:
        require_writable(options.out)
        if options.csv and options.out.exists() and options.out.samefile(options.csv):
            raise ValueError(f"--out would overwrite the data in {options.csv}")

    print(plan.arms(bandit), flush=True)
    summaries = {
        name: jb.summarize(policy, bandit, checkpoint=checkpoints[name], **settings)
        for name, policy in policies.items()
    }
    table = plan.joined(summaries, bandit)
    try:  # Neither the file nor the printout is lost for a fault in the other.
        if options.out:
            plan.write(table, options.out)
    finally:
        print(plan.needs(table, bandit, options.delta, options.cost))


def _checkpoint(folder: Path | None, policy: str) -> Path | None:
    if folder is None:
        return None
    if folder.is_file():
        raise ValueError(f"--checkpoint takes a folder, but {folder} is a file")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{policy.lower().replace(':', '-')}.npz"
    if not path.is_file():  # A finished checkpoint is only read.
        require_writable(path)
    return path


def _recommended(options: Namespace, bandit: Bandit) -> str:
    if options.task or (options.count and options.batch):
        return "Race"
    return "PacedElimination" if isinstance(bandit, jb.Gaussian) else "Betting"


def _bandit(options: Namespace) -> Bandit:
    if options.round:
        shared.refuse(options, (*_LOG_OPTIONS, *_MODEL_OPTIONS), "does not go with --round")
        return shared.from_pilot(options)
    return _from_file(options) if options.csv else _from_means(options)


def _from_file(options: Namespace) -> Bandit:
    models = ("means", *shared.NOISE_OPTIONS, *_MODEL_OPTIONS)
    shared.refuse(options, models, "does not go with --csv")
    if not (options.task or (options.arm and options.reward)):
        raise ValueError("--csv needs --arm and --reward, or --task, to name those columns")
    given = shared.given(options, _FILE_OPTIONS)
    given |= {name: jb.Bounded(*given[name]) for name in ("rewards", "costs") if name in given}
    return jb.Empirical.from_csv(options.csv, **given, minimize=options.minimize)


def _from_means(options: Namespace) -> Bandit:
    shared.refuse(options, _FILE_OPTIONS, "needs --csv")
    if options.bernoulli:
        shared.refuse(options, shared.NOISE_OPTIONS, "does not go with --bernoulli")

    def part(means: Any) -> jb.Bernoulli | jb.Gaussian:
        if options.bernoulli:
            return jb.Bernoulli(means, options.minimize)
        return shared.gaussian(options, means)

    rewards = part(shared.means(options))
    return (
        jb.Ratio(rewards, part(shared.flat(options.cost_means))) if options.cost_means else rewards
    )
