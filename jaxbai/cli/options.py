"""Options that several commands share."""

import dataclasses
import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jaxbai.bandits import Gaussian
from jaxbai.core.bandit import Bandit
from jaxbai.core.noise import Bounded, GaussianNoise, Noise
from jaxbai.core.policy import Policy
from jaxbai.numerics.tree import field_specs
from jaxbai.policies import Batched, Race
from jaxbai.storage.describing import BUILT_IN

POLICIES = {
    name.lower(): value
    for name, value in BUILT_IN.items()
    if issubclass(value, Policy) and name not in ("Policy", "Elimination", "Batched", "Classical")
}
POLICY_NAMES = ", ".join(policy.__name__ for policy in POLICIES.values())
NOISE_OPTIONS = ("sigma", "decay", "floor", "correlation")
FORM = ("decimal", "encoding", "totals")


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def add_gaussian(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group("the arms")
    group.add_argument(
        "--means", type=numbers, nargs="+", action="append", help="such as 2,1.5,1 or 2 1.5 1"
    )
    _add_gaussian_noise(group, " (default: 1)")
    return group


def add_stated_noise(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group("what you know of the rewards")
    group.add_argument("--rewards", type=float, nargs=2, metavar=("LOW", "HIGH"), help="bounds")
    group.add_argument(
        "--gaussian", action="store_true", default=None, help="Gaussian noise of unknown variance"
    )
    _add_gaussian_noise(group, "")
    return group


def _add_gaussian_noise(group: Any, default_sigma: str) -> None:
    group.add_argument(
        "--sigma",
        type=numbers,
        nargs="+",
        help=f"Gaussian noise: one value, or one an arm{default_sigma}",
    )
    group.add_argument("--decay", type=float, help="variance is sigma²/t^decay (default: 0)")
    group.add_argument("--floor", type=float, help="the share of sigma² that never decays")
    group.add_argument(
        "--correlation", type=float, help="of an arm's noise from one round to the next"
    )


def add_experiment(parser: ArgumentParser) -> None:
    parser.add_argument("experiment", type=Path, metavar="FILE", help="as jaxbai start made it")
    add_json(parser)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="JSON on standard input and output")


def add_file(parser: ArgumentParser, title: str) -> Any:
    """The options that name a file, its arms and rewards, and its form."""
    group = parser.add_argument_group(title)
    group.add_argument(
        "--csv",
        "--file",
        type=Path,
        metavar="FILE",
        help="CSV, or by its extension Parquet, JSON Lines, Excel or a compressed file",
    )
    group.add_argument("--arm", metavar="COLUMN", help="which arm was pulled")
    group.add_argument("--reward", metavar="COLUMN", help="what it returned")
    group.add_argument(
        "--decimal", metavar="MARK", help="'.' or ',', where the file leaves it in doubt"
    )
    group.add_argument("--encoding", help="such as cp1252 or utf-16 (default: utf-8)")
    group.add_argument(
        "--totals", choices=("skip", "keep"), help="what to do with rows that look like totals"
    )
    return group


def add_round(group: Any) -> None:
    group.add_argument(
        "--round", metavar="COLUMN", help="when it was pulled: fit Gaussian noise to this pilot"
    )


def add_settings(parser: ArgumentParser, sample_cost: bool = True) -> Any:
    group = parser.add_argument_group("the goal")
    for flag, default, meaning in (
        ("--delta", 0.01, "the permitted chance of a wrong answer"),
        ("--epsilon", 0.0, "an arm this close to the best counts as right"),
        ("--sample-cost", 1.0, "the cost of a pull, in rounds"),
    )[: 2 + sample_cost]:
        group.add_argument(
            flag, type=float, default=default, help=f"{meaning} (default: {default})"
        )
    group.add_argument("--minimize", action="store_true", help="the lowest mean is the best")
    group.add_argument("--key", type=int, default=0, help="picks the noise (default: 0)")
    return group


def settings(options: Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("delta", "epsilon", "sample_cost", "key")}


def flat(lists: list[list[float]]) -> list[float]:
    return [value for values in lists for value in values]


def means(options: Namespace) -> Any:
    """One instance, or a batch if --means is repeated."""
    if options.means is None:
        raise ValueError("give the arms' means, such as --means 2,1.5,1")
    rows = [flat(row) for row in options.means]
    return rows if len(rows) > 1 else rows[0]


def gaussian(options: Namespace, means: Any) -> Gaussian:
    sigma, effects = flat(options.sigma or [[1.0]]), given(options, NOISE_OPTIONS[1:])
    return Gaussian(means, sigma, **effects, minimize=options.minimize)


def from_pilot(options: Namespace) -> Gaussian:
    """The arms that a pilot suggests, with the noise that is safe to assume. It prints them."""
    from jaxbai.tables.pilot import fit_pilot  # pandas is slow to import

    refuse(options, ("means", *NOISE_OPTIONS), "does not go with --round")
    if not (options.csv and options.arm and options.reward and options.round):
        raise ValueError("a pilot needs --csv, and --arm, --reward and --round to name its columns")
    columns = options.arm, options.reward, options.round
    labels, means, sigma, decay, floor = fit_pilot(options.csv, *columns, **given(options, FORM))
    listing = ", ".join(f"{label!r} {mean:.6g}" for label, mean in zip(labels, means, strict=True))
    print(f"Means in the pilot: {listing:.1000}")
    print(
        f"Noise that is safe to assume: --sigma {sigma:.4g} --decay {decay:g} --floor {floor:.3g}"
    )
    return Gaussian(means, sigma, decay, floor, minimize=options.minimize)


def stated_noise(options: Namespace) -> Noise:
    if options.rewards:
        refuse(options, ("gaussian", *NOISE_OPTIONS), "does not go with --rewards")
        return Bounded(*options.rewards)
    if not (options.sigma or options.gaussian):
        raise ValueError(
            "say what you know of the rewards, on which the guarantee rests: "
            "--rewards LOW HIGH, --sigma SIGMA, or --gaussian"
        )
    return GaussianNoise(options.sigma and flat(options.sigma), **given(options, NOISE_OPTIONS[1:]))


@contextmanager
def input_table(options: Namespace) -> Iterator[Any]:
    """The file that was named, or standard input in a form that `read_table` takes."""
    import pandas as pd  # slow to import

    if options.csv:
        yield options.csv
    elif options.json:
        yield pd.DataFrame(json.load(sys.stdin.buffer))
    else:
        with TemporaryDirectory() as folder:  # The reader goes back to find a fault's line.
            (path := Path(folder, "input.csv")).write_bytes(sys.stdin.buffer.read())
            yield path


def json_rows(table: Any) -> str:
    return table.to_json(orient="records", double_precision=15)


def batched(policy: Policy, batch: int | None) -> Policy:
    if batch is None:
        return policy
    return Race(batch) if isinstance(policy, Race) else Batched(policy, batch)


def given(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def refuse(options: Namespace, names: Iterable[str], reason: str) -> None:
    for name in given(options, names):
        raise ValueError(f"--{name.replace('_', '-')} {reason}")


def parse_policy(text: str, bandit: Bandit | None = None) -> Policy:
    """`NAME` or `NAME:field=value,…`. A policy that needs the gap is told it, unless given one."""
    name, _, listing = text.partition(":")
    kind = POLICIES.get(name.lower().replace("-", "").replace("_", ""))
    if kind is None:
        raise ValueError(f"there is no policy {name!r}; choose from {POLICY_NAMES}")
    fields = field_specs(kind)
    values: dict[str, Any] = {}
    if "gap" in fields and bandit is not None:
        values["gap"] = float(bandit.gap.min())
    if "xi" in fields and bandit is not None and bandit.costs is not None:
        values["xi"] = bandit.xi  # type: ignore[attr-defined]
    elif "xi" in fields:
        raise ValueError(f"{kind.__name__} finds the best ratio, but these arms have no costs")
    for entry in filter(None, listing.split(",")):
        field, _, value = entry.partition("=")
        if field not in fields:
            known = ", ".join(fields) or "no settings"
            raise ValueError(f"{kind.__name__} has no setting {field!r}; it has {known}")
        values[field] = value if fields[field].get("static") else _number(field, value)
    for spec in dataclasses.fields(kind):
        if spec.default is dataclasses.MISSING and spec.name not in values:
            raise ValueError(f"{kind.__name__} needs a setting: {kind.__name__}:{spec.name}=…")
    return kind(**values)


def _number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{name} must be a number; got {text!r}") from None
