"""`compare`: several policies on the same noise, in one table."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbai.core.bandit import Bandit
from jaxbai.core.job import Assumption
from jaxbai.core.policy import Policy
from jaxbai.numerics.arrays import ArrayLike
from jaxbai.simulation.batch import Batch
from jaxbai.simulation.keep import Keep
from jaxbai.simulation.run import collect

if TYPE_CHECKING:
    import pandas as pd


def compare(
    policies: Mapping[str, Policy],
    bandit: Bandit,
    *,
    baseline: str | None = None,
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
) -> "pd.DataFrame":
    """Each policy's summary, with its differences from the baseline paired by seed.

    Args:
        baseline: One of the names; by default the first.

    Example:
        >>> policies = {"LUCB": jb.LUCB(), "paced": jb.PacedElimination()}
        >>> table = jb.compare(policies, jb.Gaussian([1.0, 0.0]))
        >>> bool(table["cost_diff"][1] < 0)
        True
    """
    import pandas as pd  # slow to import

    if not isinstance(policies, Mapping) or not policies:
        raise TypeError(f"policies must map names to policies; got {policies!r:.80}")
    baseline = next(iter(policies)) if baseline is None else baseline
    if baseline not in policies:
        raise ValueError(f"baseline must be one of {list(policies)}; got {baseline!r}")
    batches = {
        name: Batch(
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
        for name, policy in policies.items()
    }
    shape = batches[baseline].seeds.shape
    for name, batch in batches.items():
        if np.broadcast_shapes(shape, batch.seeds.shape) != batch.seeds.shape:
            raise ValueError(
                f"the baseline varies where {name!r} does not, so they cannot be paired"
            )

    reference = collect(batches[baseline], progress)
    references, tables = reference.measures(), []
    for name, batch in batches.items():
        result = reference if name == baseline else collect(batch, progress)
        table, differences = result.summary(), {}
        for measure, values in result.measures().items():
            if measure in references:
                paired = np.subtract(values, references[measure], dtype=float)
                rows = pd.DataFrame(paired.reshape(len(table), -1))
                differences[f"{measure}_diff"] = rows.mean(axis=1, skipna=False)
                differences[f"{measure}_diff_se"] = rows.sem(axis=1, skipna=False)
        names = pd.DataFrame({"policy": [name] * len(table)})
        tables.append(pd.concat([names, table, pd.DataFrame(differences)], axis=1))
    return pd.concat(tables, ignore_index=True)
