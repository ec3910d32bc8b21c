"""What `run` and `summarize` share: checked arguments, and graded chunks of runs."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from tqdm import tqdm

from jaxbai.core.bandit import Bandit
from jaxbai.core.job import make_job
from jaxbai.core.policy import Policy
from jaxbai.core.rng import key_words
from jaxbai.core.step import Run
from jaxbai.engine.driver import Driver
from jaxbai.engine.seeds import Seeds
from jaxbai.numerics.arrays import Array, is_traced
from jaxbai.simulation.result import Result


class Batch:
    """Every run that a call asks for. Nothing compiles until `simulate`."""

    def __init__(
        self,
        policy: Policy,
        bandit: Bandit,
        seeds: Array,
        key: Any,
        keep_pulls: bool = False,
        **goal: Array,
    ) -> None:
        if is_traced(policy, bandit, seeds, key, goal):
            raise TypeError(
                "this drives the host, so it cannot be traced: use jb.simulate under jit"
            )
        self.job = make_job(policy, bandit, **goal)
        self.seeds = Seeds(seeds, self.job.shape)
        self.key = np.asarray(key_words(key))
        self.keep_pulls = keep_pulls
        self.inputs = self.job.varied(self.seeds.batch)
        checked = {name: self.job.inputs[name][0] for name in goal}
        self.settings = {
            "policy": policy,
            "bandit": bandit,
            **checked,
            "seeds": np.array(seeds),
            "key": self.key,
        }

        self._driver: Driver | None = None
        self._n_arms = bandit.n_arms
        self._acceptable = np.broadcast_to(
            self.job.acceptable, (*self.seeds.batch, self._n_arms)
        ).ravel()
        self._sample_cost = np.broadcast_to(checked["sample_cost"], self.seeds.batch).ravel()

    def simulate(
        self, runs: range, deliver: Callable[[range, Array, Result], None], bar: tqdm
    ) -> None:
        """Call `deliver(numbers, instances, flat result)` for each chunk, from several threads."""

        def grade(numbers: range, instance: Array, ended: Run) -> None:
            row = instance[0] if instance[0] == instance[-1] else instance
            correct = self._acceptable.take(row * np.int64(self._n_arms) + ended.arm, mode="clip")
            deliver(numbers, instance, Result.of(ended, correct, self._sample_cost[row]))

        # Not a `cached_property`, whose lock in Python 3.11 lets only one thread compile at a time.
        self._driver = self._driver or Driver(self.job, self.seeds, self.key, self.keep_pulls)
        self._driver.drive(runs, grade, bar.update)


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


def wants_pulls(keep: Any) -> bool:
    keep = (keep,) if isinstance(keep, str) else tuple(keep)
    if set(keep) - {"pulls"}:
        raise ValueError(f"keep can hold only 'pulls'; got {keep}")
    return bool(keep)
