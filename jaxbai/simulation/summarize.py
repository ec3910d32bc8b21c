"""`summarize`: any number of runs in constant memory, with checkpoints."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from tqdm import tqdm

from jaxbai.core.bandit import Bandit
from jaxbai.core.job import Assumption
from jaxbai.core.policy import Policy
from jaxbai.numerics.arrays import ArrayLike, HostArray
from jaxbai.simulation.batch import Batch, progress_bar
from jaxbai.simulation.checkpoint import Checkpoint
from jaxbai.simulation.hosts import exchange, own_share, require_same_job
from jaxbai.simulation.keep import Keep
from jaxbai.simulation.tally import Tally
from jaxbai.storage.files import AnyPath

if TYPE_CHECKING:
    import pandas as pd

_SECONDS_A_SEGMENT = 5
_FIRST_SEGMENT, _LONGEST_SEGMENT = 2**17, 2**25  # runs a process


def summarize(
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
    checkpoint: AnyPath | None = None,
) -> "pd.DataFrame":
    """`run(...).summary()`, in memory that does not grow with the seeds.

    Args:
        checkpoint: A file that is rewritten every few seconds. If it exists, the work goes on
            from there, to the same answer.

    Example:
        >>> int(jb.summarize(jb.LUCB(), jb.Gaussian([1.0, 0.0]))["runs"][0])
        1000
    """
    from jaxbai.simulation.summary import table  # pandas is slow to import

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
    blank = batch.blank_result()
    for name, value in blank.kept.items():
        if getattr(value, "ndim", None) != 1:
            raise ValueError(f"a summary keeps only one number a run: use jb.run to keep {name!r}")
    names = list(blank.measures())
    require_same_job(batch.settings | {"function": "summarize", "checkpoint": bool(checkpoint)})
    file = None if checkpoint is None else Checkpoint(checkpoint, batch)
    tallies = file.read() if file else []
    done = sum(int(tally.runs.sum()) for tally in tallies)
    runs, length = range(batch.seeds.n_runs), _FIRST_SEGMENT

    with progress_bar(len(own_share(runs[done:])), progress) as bar:
        while segment := runs[done : done + length * jax.process_count()]:
            began = time.perf_counter()
            own = _tally(batch, own_share(segment), bar)
            # Every process must plan the same next segment, so they share their timings too.
            parts = exchange([np.array(time.perf_counter() - began), *own])
            tallies = [Tally.merge(tallies + [Tally(*part[1:]) for part in parts if len(part) > 1])]
            if file:
                file.write(tallies[0])
            done, seconds = segment.stop, max(float(part[0]) for part in parts)
            length = int(
                np.clip(length * min(16, _SECONDS_A_SEGMENT / seconds), 2**12, _LONGEST_SEGMENT)
            )
    return table(tallies[0], names, batch.inputs, batch.seeds.batch)


def _tally(batch: Batch, runs: range, bar: tqdm) -> Sequence[HostArray]:
    chunks: list[Tally] = []
    batch.simulate(runs, lambda _, instance, result: chunks.append(result.tally(instance)), bar)
    return Tally.merge(chunks) if chunks else ()
