"""Options that several commands share."""

from argparse import ArgumentParser, Namespace
from typing import Any

from jaxbai.bandits import Gaussian
from jaxbai.core.bandit import Bandit
from jaxbai.core.policy import Policy
from jaxbai.numerics.tree import field_specs
from jaxbai.storage.describing import BUILT_IN

POLICIES = {
    name.lower(): value
    for name, value in BUILT_IN.items()
    if issubclass(value, Policy) and name not in ("Policy", "Elimination", "Batched", "Classical")
}
POLICY_NAMES = ", ".join(policy.__name__ for policy in POLICIES.values())


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def add_gaussian(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group("the arms")
    group.add_argument(
        "--means", type=numbers, nargs="+", action="append", help="such as 2,1.5,1 or 2 1.5 1"
    )
    group.add_argument(
        "--sigma",
        type=numbers,
        nargs="+",
        help="Gaussian noise: one value, or one an arm (default: 1)",
    )
    group.add_argument("--decay", type=float, help="variance is sigma²/t^decay (default: 0)")
    return group


def add_settings(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group("the goal")
    for flag, default, meaning in (
        ("--delta", 0.01, "the permitted chance of a wrong answer"),
        ("--epsilon", 0.0, "an arm this close to the best counts as right"),
        ("--sample-cost", 1.0, "the cost of a pull, in rounds"),
    ):
        group.add_argument(
            flag, type=float, default=default, help=f"{meaning} (default: {default})"
        )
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
    return Gaussian(means, flat(options.sigma or [[1.0]]), options.decay or 0.0)


def parse_policy(text: str, bandit: Bandit) -> Policy:
    """`NAME` or `NAME:field=value,…`. A policy that needs the gap is told it, unless given one."""
    name, _, listing = text.partition(":")
    kind = POLICIES.get(name.lower().replace("-", "").replace("_", ""))
    if kind is None:
        raise ValueError(f"there is no policy {name!r}; choose from {POLICY_NAMES}")
    fields = field_specs(kind)
    values: dict[str, Any] = {}
    if "gap" in fields:
        values["gap"] = float(bandit.gap.min())
    if "xi" in fields and bandit.costs is not None:
        values["xi"] = bandit.xi  # type: ignore[attr-defined]
    elif "xi" in fields:
        raise ValueError(f"{kind.__name__} finds the best ratio, but these arms have no costs")
    for entry in filter(None, listing.split(",")):
        field, _, value = entry.partition("=")
        if field not in fields:
            known = ", ".join(fields) or "no settings"
            raise ValueError(f"{kind.__name__} has no setting {field!r}; it has {known}")
        values[field] = value if fields[field].get("static") else _number(field, value)
    return kind(**values)


def _number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{name} must be a number; got {text!r}") from None
