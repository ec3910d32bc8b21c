"""`run`: a batch of instances and seeds, on every core."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxbai.core.bandit import Bandit
from jaxbai.core.job import Assumption
from jaxbai.core.policy import Policy
from jaxbai.numerics.arrays import ArrayLike, HostArray
from jaxbai.simulation.batch import Batch, progress_bar
from jaxbai.simulation.hosts import exchange, failing_together, own_share, require_same_job, shares
from jaxbai.simulation.keep import Keep
from jaxbai.simulation.memory import require_memory
from jaxbai.simulation.result import Result


def run(
    policy: Policy,
    bandit: Bandit,
    *,
    delta: ArrayLike = 0.01,
    epsilon: ArrayLike = 0.0,
    sample_cost: ArrayLike = 1.0,
    seeds: ArrayLike = 1000,
    key: Any = 0,
    max_samples: ArrayLike | None = None,
    assume: Assumption | None = None,
    keep: Keep = (),
    at: ArrayLike | None = None,
    progress: bool | None = None,
) -> Result:
    """Simulate a policy on a batch of instances, once for each seed.

    The bandit's leading axes, and any array given for a setting or for one of the policy's
    numbers, broadcast to one batch shape.

    Args:
        delta: The permitted chance of a wrong answer.
        epsilon: An arm this close to the best counts as right.
        sample_cost: The cost of a pull, in rounds.
        seeds: A count, or an array that broadcasts against `(*batch, n)`.
        key: An integer or a JAX key. Noise depends on the key, seed, step and arm alone.
        max_samples: Cut a run off before it passes this many pulls; 10⁷ by default.
        assume: The noise model to tell the policy, in place of the bandit's own. For a ratio, it
            may be a pair: that of the rewards, and that of the costs.
        keep: What else to record in `result.kept`: `"pulls"` or `"last_pulled"` for each arm, and
            `{name: fn(problem, state, clock)}` or `{name: a jb.Statistic}`. A tuple may mix them.
        at: Numbers of pulls within which to grade the leader, in `result.correct_at`.
        progress: Whether to show a bar; by default, on long work in a terminal or notebook.

    Example:
        >>> bandit = jb.Gaussian([1.0, 0.0], sigma=[[1.0], [2.0], [4.0]])
        >>> jb.run(jb.LUCB(), bandit, seeds=100).cost.shape
        (3, 100)
    """
    batch = Batch(
        policy,
        bandit,
        delta=delta,
        epsilon=epsilon,
        sample_cost=sample_cost,
        seeds=seeds,
        key=key,
        max_samples=max_samples,
        assume=assume,
        keep=keep,
        at=at,
    )
    return collect(batch, progress)


def collect(batch: Batch, progress: bool | None) -> Result:
    """Every run of a batch, in memory."""
    runs = range(batch.seeds.n_runs)
    blanks, structure = jax.tree.flatten(batch.blank_result())
    require_same_job(batch.settings | {"function": "run"})
    with failing_together():
        require_memory(len(runs), sum(x.itemsize * math.prod(x.shape[1:]) for x in blanks))
    columns = [np.empty((len(runs), *x.shape[1:]), x.dtype) for x in blanks]

    def fill(numbers: range, parts: Sequence[HostArray]) -> None:
        for column, part in zip(columns, parts, strict=True):
            column[numbers.start : numbers.stop] = part

    own = own_share(runs)
    with progress_bar(len(own), progress) as bar:
        batch.simulate(own, lambda numbers, _, chunk: fill(numbers, jax.tree.leaves(chunk)), bar)
    parts = exchange([column[own.start : own.stop] for column in columns])
    for share, part in zip(shares(runs), parts, strict=True):
        if share != own:
            fill(share, part)
    shaped = (column.reshape(*batch.seeds.shape, *column.shape[1:]) for column in columns)
    return jax.tree.unflatten(structure, shaped).replace(
        inputs=batch.inputs, labels=batch.job.setup.bandit.labels, settings=batch.settings
    )
