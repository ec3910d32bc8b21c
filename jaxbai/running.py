"""`run`: a batch of instances and seeds, on every core."""

import sys
import threading
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from jaxbai.bandits import Bandit
from jaxbai.checks import is_traced
from jaxbai.engine.driver import Driver
from jaxbai.engine.job import Job, make_job
from jaxbai.engine.noise import key_words
from jaxbai.engine.seeds import Seeds
from jaxbai.engine.step import Run
from jaxbai.policies.base import Policy
from jaxbai.results.result import Result
from jaxbai.tree import Array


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
    keep = (keep,) if isinstance(keep, str) else tuple(keep)
    if set(keep) - {"pulls"}:
        raise ValueError(f"keep can hold only 'pulls'; got {keep}")
    if is_traced(policy, bandit, delta, epsilon, sample_cost, seeds, key, max_samples):
        raise TypeError("run drives the host, so it cannot be traced: use jb.simulate under jit")
    job = make_job(policy, bandit, delta, epsilon, sample_cost, max_samples)
    plan = Seeds(seeds, job.shape)
    grader = Grader(job, plan)
    driver = Driver(job, plan, key_words(key), keep_pulls=bool(keep))

    flat: list[Result] = []
    lock = threading.Lock()

    def deliver(numbers: range, instance: Array, runs: Run) -> None:
        chunk = grader.grade(instance, runs)
        with lock:
            if not flat:
                flat.append(
                    jax.tree.map(lambda x: np.empty((plan.n_runs, *x.shape[1:]), x.dtype), chunk)
                )
        for whole, part in zip(jax.tree.leaves(flat), jax.tree.leaves(chunk), strict=True):
            whole[numbers.start : numbers.stop] = part

    with progress_bar(plan.n_runs, progress) as bar:
        driver.drive(range(plan.n_runs), deliver, bar.update)
    result = jax.tree.map(lambda x: x.reshape(*plan.shape, *x.shape[1:]), flat[0])
    return result.replace(inputs=job.varied(plan.batch))


class Grader:
    """Turns ended runs into results, on the host and in float64."""

    def __init__(self, job: Job, seeds: Seeds) -> None:
        self.n_arms = job.setup.problem.n_arms
        self.acceptable = np.broadcast_to(job.acceptable, (*seeds.batch, self.n_arms)).ravel()
        self.sample_cost = np.broadcast_to(job.setup.problem.sample_cost, seeds.batch).ravel()

    def grade(self, instance: Array, runs: Run) -> Result:
        if instance[0] == instance[-1]:
            instance = instance[0]
        correct = self.acceptable.take(instance * np.int64(self.n_arms) + runs.arm, mode="clip")
        return Result.of(runs, correct, self.sample_cost[instance])


def progress_bar(total: int, progress: bool | None) -> tqdm:
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        total=total,
        unit=" runs",
        unit_scale=True,
        leave=False,
        miniters=0,
        delay=0 if progress else 1,
        disable=not (watched if progress is None else progress),
    )
