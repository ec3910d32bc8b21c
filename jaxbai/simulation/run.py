"""`run`: a batch of instances and seeds, on every core."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import psutil

from jaxbai.core.bandit import Bandit
from jaxbai.core.policy import Policy
from jaxbai.numerics.arrays import Array
from jaxbai.simulation.batch import Batch, progress_bar, wants_pulls
from jaxbai.simulation.hosts import exchange, own_share, shares
from jaxbai.simulation.result import Result


def run(
    policy: Policy,
    bandit: Bandit,
    *,
    delta: Array = 0.01,
    epsilon: Array = 0.0,
    sample_cost: Array = 1.0,
    seeds: Array = 1000,
    key: Any = 0,
    max_samples: Array = None,
    keep: Sequence[str] = (),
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
        keep: `("pulls",)` adds the pulls of each arm.
        progress: Whether to show a bar; by default, on long work in a terminal or notebook.

    Example:
        >>> bandit = jb.Gaussian([1.0, 0.0], sigma=[[1.0], [2.0], [4.0]])
        >>> jb.run(jb.LUCB(), bandit, seeds=100).cost.shape
        (3, 100)
    """
    batch = Batch(
        policy,
        bandit,
        seeds,
        key,
        wants_pulls(keep),
        delta=delta,
        epsilon=epsilon,
        sample_cost=sample_cost,
        max_samples=max_samples,
    )
    return collect(batch, progress)


def collect(batch: Batch, progress: bool | None) -> Result:
    """Every run of a batch, in memory."""
    runs, bandit = range(batch.seeds.n_runs), batch.job.setup.bandit
    dtypes = {
        "arm": np.int32,
        "correct": bool,
        "status": np.int8,
        "rounds": np.int32,
        "samples": np.int32,
        "cost": float,
    }
    columns: dict[str, Any] = {name: np.dtype(dtype) for name, dtype in dtypes.items()}
    if bandit.costs is not None:
        columns["spend"] = np.dtype(float)
    if batch.keep_pulls:
        columns["pulls"] = np.dtype((np.int32, (bandit.n_arms,)))
    _require_memory(len(runs), sum(dtype.itemsize for dtype in columns.values()))
    flat = {name: np.empty(len(runs), dtype) for name, dtype in columns.items()}

    def deliver(numbers: range, instance: Array, chunk: Result) -> None:
        for name, whole in flat.items():
            whole[numbers.start : numbers.stop] = getattr(chunk, name)

    own = own_share(runs)
    with progress_bar(len(own), progress) as bar:
        batch.simulate(own, deliver, bar)
    parts = exchange([whole[own.start : own.stop] for whole in flat.values()])
    for share, part in zip(shares(runs), parts, strict=True):
        if share != own:
            deliver(share, None, Result(**dict(zip(flat, part, strict=True))))
    shaped = {name: x.reshape(*batch.seeds.shape, *x.shape[1:]) for name, x in flat.items()}
    return Result(**shaped, inputs=batch.inputs, labels=bandit.labels, settings=batch.settings)


def _require_memory(n_runs: int, bytes_a_run: int) -> None:
    needed = n_runs * bytes_a_run
    if needed > 2**27 and needed > (free := psutil.virtual_memory().available) / 2:
        raise ValueError(
            f"the result of {n_runs:,} runs would take {needed / 1e9:,.1f} GB, over half of the "
            f"{free / 1e9:,.1f} GB that is free: jb.summarize takes the same arguments, and "
            "constant memory"
        )
