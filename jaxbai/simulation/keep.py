"""From the `keep` and `at` arguments to statistics, and from their values to a result's fields."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import jax

from jaxbai.core.bandit import Bandit
from jaxbai.core.checks import as_numbers, require, require_whole
from jaxbai.core.statistic import LastPulled, Latest, LeaderAt, PerArm, Pulls, Spend, Statistic
from jaxbai.numerics.arrays import ArrayLike, PyTree
from jaxbai.numerics.sums import Sum

_Named: TypeAlias = Mapping[str, Statistic | Callable[..., PyTree] | str]
Keep: TypeAlias = str | _Named | Iterable[str | _Named]

MAX_BUDGETS = 10_000
# No user's name starts with a space.
SPEND, LEADER_AT = " spend", " leader_at"
_BY_NAME = {"pulls": Pulls, "last_pulled": LastPulled}


def statistics_for(bandit: Bandit, keep: Keep, at: ArrayLike | None) -> dict[str, Statistic]:
    statistics: dict[str, Statistic] = {}
    several = isinstance(keep, Iterable) and not isinstance(keep, str | Mapping)
    for entry in keep if several else [keep]:
        named: Mapping[Any, Any] = entry if isinstance(entry, Mapping) else {entry: entry}
        statistics |= {name: _statistic(name, value) for name, value in named.items()}
    if at is not None:
        budgets = as_numbers("at", at, dtype=None)
        require(
            budgets.ndim <= 1 and 1 <= budgets.size <= MAX_BUDGETS,
            f"at must list from 1 to {MAX_BUDGETS:,} numbers of pulls; got shape {budgets.shape}",
        )
        require_whole("at", budgets, 0)
        statistics[LEADER_AT] = LeaderAt(budgets.reshape(-1))
    if isinstance(bandit, Bandit) and bandit.costs is not None:
        statistics[SPEND] = Spend()
    return statistics


def _statistic(name: object, value: object) -> Statistic:
    if isinstance(name, str) and name.strip() == name:
        if isinstance(value, str) and value in _BY_NAME:
            return _BY_NAME[value]()
        if isinstance(value, Statistic):
            return value
        if callable(value) and not isinstance(value, type):
            return Latest(value)
    raise ValueError(
        "keep can hold only 'pulls', 'last_pulled', and {name: fn(problem, state, clock)} or "
        f"{{name: an instance of a jb.Statistic}}; got {value!r:.80}"
    )


def plain_values(kept: dict[str, PyTree]) -> dict[str, PyTree]:
    """The statistics' values, without the wrappers that only a run needs."""

    def is_wrapper(node: PyTree) -> bool:
        return isinstance(node, Sum | PerArm)

    return jax.tree.map(lambda x: x.value if is_wrapper(x) else x, kept, is_leaf=is_wrapper)
