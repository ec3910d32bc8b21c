"""An exact search over a grid of settings, as one batched run."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxbai.bandits import Gaussian
from jaxbai.core.checks import as_numbers, require
from jaxbai.core.policy import Policy
from jaxbai.numerics.arrays import ArrayLike, HostArray
from jaxbai.policies import WTCS
from jaxbai.tuning.constrained import ErrorConstraint
from jaxbai.tuning.prior import Prior, mean_cost
from jaxbai.tuning.settings import tunable_names, with_settings


class Grid(NamedTuple):
    """Mean costs over a grid.

    Attributes:
        policy: The policy with the cheapest settings.
        axes: The values tried for each setting.
        costs, costs_se: With an axis a setting. Infinite where a run was cut off, or where the
            settings break the guarantee.
    """

    policy: Policy
    axes: dict[str, HostArray]
    costs: HostArray
    costs_se: HostArray


def grid(
    policy: Policy,
    bandit: Gaussian,
    over: Mapping[str, Any],
    *,
    trust: Iterable[str] = (),
    delta: ArrayLike = 0.01,
    epsilon: ArrayLike = 0.0,
    sample_cost: ArrayLike = 1.0,
    seeds: int = 2000,
    key: Any = 0,
    max_samples: int | None = None,
) -> Grid:
    """Simulate every combination of the values in `over`, on shared noise.

    Args:
        trust: As for `tune`.

    Example:
        >>> bandit = jb.Gaussian([2.0, 1.5, 1.0, 0.5, 0.0], sigma=10.0, decay=1.0)
        >>> jb.tuning.grid(jb.PSWSE(), bandit, {"period": [2, 20], "wait": [0, 300]}).policy
        PSWSE(period=2, wait=300)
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
    if not isinstance(over, Mapping):
        raise TypeError(f"over must map each setting to the values to try; got {over!r:.80}")
    names = tunable_names(policy, prior.job, over, trust)
    axes = {name: np.ravel(as_numbers(name, over[name])) for name in names}
    shape = tuple(map(len, axes.values()))
    candidates = np.stack(np.meshgrid(*axes.values(), indexing="ij"), -1).reshape(-1, len(names))
    result = prior.run(names, prior.spread(candidates), prior.seeds(seeds))
    if isinstance(policy, WTCS):
        fixed = {
            name: prior.given((name,)).min(keepdims=True).ravel() for name in ("wait", "duration")
        }
        safe = ErrorConstraint(prior)(**fixed | dict(zip(names, candidates.T, strict=True)))
    else:
        safe = ~prior.errs_too_often(result)
    costs, errors = mean_cost(result)
    costs = np.where(safe, costs, np.inf)
    require(costs.min() < np.inf, "no point of the grid both stops and keeps the guarantee")
    best = with_settings(policy, names, candidates[costs.argmin()])
    return Grid(best, axes, costs.reshape(shape), errors.reshape(shape))
