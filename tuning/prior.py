"""A batch of plausible instances, and the exact cost of settings on it."""

import math
from typing import Any

import numpy as np
from scipy.stats import binom

from jaxbai.bandits import Gaussian
from jaxbai.core.checks import require
from jaxbai.core.job import DEFAULT_MAX_SAMPLES, make_job
from jaxbai.core.policy import Policy
from jaxbai.numerics.arrays import HostArray
from jaxbai.simulation.result import Result
from jaxbai.simulation.run import run
from jaxbai.tuning.scope import require_tunable

# Seeds from here up are kept for the report. The search uses only those below.
FRESH_SEEDS = 2**31
_SIGNIFICANCE = 1e-6  # low, since a search makes many tests


class Prior:
    """Instances that count equally. Each has its own seeds, shared only across settings."""

    def __init__(self, policy: Policy, bandit: Gaussian, key: Any, **settings: Any) -> None:
        require_tunable(policy, bandit)
        self.job = make_job(policy, bandit, **settings)
        self.policy, self.bandit, self.key, self.settings = policy, bandit, key, settings
        self.size = math.prod(self.job.shape)

    def given(self, names: tuple[str, ...]) -> HostArray:
        """The given policy's settings, a row each, for every instance."""
        values = (getattr(self.job.setup.policy, name) for name in names)
        return np.array([np.broadcast_to(value, self.job.shape) for value in values], float)

    def seeds(self, runs: int, first: int = 0) -> HostArray:
        """At least this many seeds, shared out among the instances."""
        each = math.ceil(runs / self.size)
        return first + np.arange(self.size * each).reshape(*self.job.shape, each)

    def spread(self, candidates: HostArray) -> HostArray:
        """Candidates' settings, a row each, repeated for every instance."""
        expanded = candidates.reshape(*candidates.shape, *[1] * len(self.job.shape))
        return np.broadcast_to(expanded, (*candidates.shape, *self.job.shape))

    def run(
        self, names: tuple[str, ...], candidates: HostArray, seeds: HostArray, **changes: Any
    ) -> Result:
        """Simulate `spread` candidates. The result has a row for each."""
        policy = self.policy.replace(**dict(zip(names, candidates.swapaxes(0, 1), strict=True)))
        settings = self.settings | changes
        return run(policy, self.bandit, seeds=seeds, key=self.key, progress=False, **settings)

    def errs_too_often(self, result: Result) -> HostArray:
        """For each row, whether its wrong answers are plainly more than delta allows."""
        wrong = (result.stopped & ~result.correct).reshape(len(result.cost), -1)
        delta = float(self.job.setup.problem.delta.mean())
        return binom.sf(wrong.sum(1) - 1, wrong.shape[1], delta) < _SIGNIFICANCE

    def survey(self, result_of: Any) -> Result:
        """The given policy's runs, or a refusal if its mean cost is out of reach."""
        cap = self.settings["max_samples"]
        cap = DEFAULT_MAX_SAMPLES if cap is None else cap
        # A low cap first, since hopeless instances would each run for seconds.
        result = result_of(max_samples=np.minimum(cap, 10**6))
        self._require_light_tail(result)
        if not result.stopped.all():
            result = result_of(max_samples=cap)
            self._require_light_tail(result)
        require(
            result.stopped,
            f"the given policy does not always stop within {int(np.max(cap)):,} pulls, so its cost "
            "is unknown: raise max_samples, put a floor on the gaps, or give epsilon. "
            f"The smallest gap is {self._least_gap}",
        )
        return result

    @property
    def _least_gap(self) -> str:
        return f"{self.bandit.gap.min():.3g}"

    def _require_light_tail(self, result: Result) -> None:
        so_far = result.rounds + self.job.setup.problem.sample_cost[..., None] * result.samples
        costs = np.sort(so_far.mean(-1).reshape(-1, self.size).mean(0))[::-1]
        share = costs[: self.size // 100].sum() / costs.sum()
        require(
            share <= 0.5,
            f"1% of the instances carry {share:.0%} or more of the cost, so the prior's mean cost "
            f"may be infinite. Its smallest gap is {self._least_gap}: put a floor on the gaps, "
            "or give epsilon to a policy that takes it",
        )


def mean_cost(result: Result) -> tuple[HostArray, HostArray]:
    """Each row's mean over instances and seeds, and its standard error. Cut off is infinite."""
    cost = result.cost.reshape(len(result.cost), -1, result.cost.shape[-1])
    runs = cost[0].size
    # With one seed an instance, the spread between instances has to stand in.
    within = cost if cost.shape[-1] > 1 else cost.swapaxes(1, 2)
    variance = within.var(-1, ddof=min(1, runs - 1)).mean(-1)
    return np.nan_to_num(cost.mean((1, 2)), nan=np.inf), np.sqrt(variance / runs)
