"""`tune`: descend on the surrogate, choose with the exact simulator, report on fresh seeds."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.stats import qmc

from jaxbai.bandits import Gaussian
from jaxbai.core.checks import require, require_whole
from jaxbai.core.policy import Policy
from jaxbai.numerics.arrays import ArrayLike, HostArray
from jaxbai.policies import WTCS
from jaxbai.simulation.summary import Z95, binomial_interval
from jaxbai.tuning.constrained import cheapest_wtcs
from jaxbai.tuning.descent import descend
from jaxbai.tuning.prior import FRESH_SEEDS, Prior, mean_cost
from jaxbai.tuning.scope import require_surrogate
from jaxbai.tuning.settings import tunable_names, with_settings

_CANDIDATES = 16  # Every exact stage has this many rows, so they share one compilation.
_RADII = (0.4, 0.2, 0.1, 0.05)  # around the best so far, on the descent's axes
_PULLS_A_CANDIDATE = 5e7
_MOST_SEEDS = 10**8


class Tuned(NamedTuple):
    """The chosen policy, and how it did on seeds that the search never saw.

    Attributes:
        policy: Ready for `jb.run`.
        cost, cost_se: Its mean cost, with the standard error.
        baseline_cost, baseline_se: The same for the policy that was given.
        error_rate, error_interval: Its share of wrong answers, with an exact 95% interval.
        history: Every setting that the search tried, with its cost.
    """

    policy: Policy
    cost: float
    cost_se: float
    baseline_cost: float
    baseline_se: float
    error_rate: float
    error_interval: tuple[float, float]
    history: pd.DataFrame

    def __repr__(self) -> str:
        return (
            f"{self.policy}\n"
            f"cost        {self.cost:,.1f} ± {Z95 * self.cost_se:,.1f}\n"
            f"as given    {self.baseline_cost:,.1f} ± {Z95 * self.baseline_se:,.1f}\n"
            f"error rate  {self.error_rate:.2g}, from {self.error_interval[0]:.2g} "
            f"to {self.error_interval[1]:.2g} (95% intervals)"
        )


def tune(
    policy: Policy,
    bandit: Gaussian,
    *,
    over: Iterable[str] | None = None,
    trust: Iterable[str] = (),
    delta: ArrayLike = 0.01,
    epsilon: ArrayLike = 0.0,
    sample_cost: ArrayLike = 1.0,
    seeds: int | None = None,
    key: Any = 0,
    max_samples: int | None = None,
) -> Tuned:
    """The settings of least mean cost over a batch of instances that keep the δ guarantee.

    Args:
        over: The settings to tune; by default all that can be.
        trust: Settings of the policy's test for which you vouch that every value keeps the
            guarantee. Any other setting that takes part in the test is refused.
        seeds: Runs for each candidate, shared among the instances. By default 2,000, or as few
            as 200 where runs are long. The report uses eight times as many.

    Example:
        >>> bandit = jb.Gaussian([2.0, 1.5, 1.0, 0.5, 0.0], sigma=10.0, decay=1.0)
        >>> tuned = jb.tuning.tune(jb.WTCS(gap=0.5), bandit)
        >>> tuned.baseline_cost, tuned.cost
        (493.0, 368.0)
    """
    prior = Prior(
        policy,
        bandit,
        key,
        delta=delta,
        epsilon=epsilon,
        sample_cost=sample_cost,
        max_samples=max_samples,
    )
    require_surrogate(prior.job)
    names = tunable_names(policy, prior.job, over, trust)
    if seeds is not None:
        require_whole("seeds", np.asarray(seeds), 1, _MOST_SEEDS)
    search = _search_wtcs if isinstance(policy, WTCS) else _search_elimination
    chosen, history, pulls = search(prior, names, seeds)
    given = prior.given(names)
    rows = np.stack([given if chosen is None else prior.spread(chosen), given])
    best = policy if chosen is None else with_settings(policy, names, chosen)
    return Tuned._make((best, *_report(prior, names, rows, _runs(seeds, pulls)), history))


def _runs(seeds: int | None, pulls: float) -> int:
    return int(np.clip(_PULLS_A_CANDIDATE / pulls, 200, 2000)) if seeds is None else seeds


def _search_wtcs(
    prior: Prior, names: tuple[str, ...], seeds: int | None
) -> tuple[HostArray | None, pd.DataFrame, float]:
    chosen, history = cheapest_wtcs(prior, names)
    # The paper's values follow each instance's noise, so they can beat any single setting.
    given, problem = prior.job.setup.policy, prior.job.setup.problem
    assert isinstance(given, WTCS)
    tuned = given.replace(**dict(zip(names, chosen, strict=True)))
    papers = all(getattr(prior.policy, name) is None for name in ("wait", "duration"))
    beaten = papers and given.cost(problem).mean() < tuned.cost(problem).mean()
    return None if beaten else chosen, history, float(np.mean(tuned.duration)) * problem.n_arms


def _search_elimination(
    prior: Prior, names: tuple[str, ...], seeds: int | None
) -> tuple[HostArray | None, pd.DataFrame, float]:
    given = prior.given(names)[None]
    copies = _CANDIDATES if prior.size < 100 else 1
    survey_seeds = prior.seeds(200) + np.arange(copies).reshape(-1, *[1] * (given.ndim - 1)) * 400
    survey = prior.survey(partial(prior.run, names, given.repeat(copies, 0), survey_seeds))
    axes, ends, descent = descend(prior, names, survey)

    pulls = float(survey.samples.mean())
    selection_seeds = prior.seeds(_runs(seeds, pulls))
    costs: dict[tuple[float, ...], float] = {}

    def untried(positions: HostArray) -> list[tuple[float, ...]]:
        settings = dict.fromkeys(map(tuple, axes.settings(positions)))
        return [row for row in settings if row not in costs]

    def exact_costs(settings: list[Any], *others: HostArray) -> HostArray:
        """Record the cost of as many settings as fit, and give that of the other rows."""
        candidates = np.resize(settings, (_CANDIDATES - len(others), len(names)))
        rows = np.concatenate([prior.spread(candidates), *others])
        result = prior.run(names, rows, selection_seeds)
        means = np.where(prior.errs_too_often(result), np.inf, mean_cost(result)[0])
        costs.update(zip(map(tuple, candidates), means, strict=False))
        return means[len(candidates) :]

    # First each start's end and the whole numbers around it, beside the settings given.
    offsets = 2 * qmc.Halton(len(names), scramble=False).random(50 * _CANDIDATES) - 1
    around_ends = ends + 0.25 * np.insert(offsets, 0, 0, axis=0)[:, None]
    [given_cost] = exact_costs(untried(around_ends.reshape(-1, len(names))), given)
    for radius in _RADII:
        centre = axes.position(np.array(min(costs, key=costs.__getitem__)))
        if settings := untried(centre + radius * offsets):
            exact_costs(settings)

    best = min(costs, key=costs.__getitem__)
    require(min(costs[best], given_cost) < np.inf, "every setting tried errs more often than delta")
    exact = pd.DataFrame(list(costs), columns=names).assign(
        stage="exact", cost=list(costs.values())
    )
    history = pd.concat([descent, exact], ignore_index=True)
    return np.array(best) if costs[best] < given_cost else None, history, pulls


def _report(prior: Prior, names: tuple[str, ...], rows: HostArray, runs: int) -> tuple[Any, ...]:
    """Run the chosen and the given settings on fresh seeds, each over half of the rows."""
    half = _CANDIDATES // 2
    seeds = prior.seeds(runs, FRESH_SEEDS)
    blocks = np.stack([seeds + block * seeds.size for block in range(half)] * 2)
    result = prior.run(names, rows.repeat(half, 0), blocks).replace(inputs=None)
    result = jax.tree.map(
        lambda x: np.moveaxis(x.reshape(2, half, prior.size, -1), 1, 2).reshape(2, prior.size, -1),
        result,
    )
    cost, error = mean_cost(result)
    wrong, total = np.sum(result.stopped[0] & ~result.correct[0]), result.correct[0].size
    interval = tuple(map(float, binomial_interval(wrong, total)))
    return *map(float, (cost[0], error[0], cost[1], error[1], wrong / total)), interval
