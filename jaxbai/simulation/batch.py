"""What `run`, `summarize` and `compare` share: checked arguments, and graded chunks of runs."""

import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from jaxbai.core.bandit import Bandit
from jaxbai.core.job import Assumption, make_job
from jaxbai.core.policy import Policy
from jaxbai.core.rng import key_words
from jaxbai.core.run import Run
from jaxbai.core.status import Fault, Status
from jaxbai.engine.driver import Driver
from jaxbai.engine.layout import choose_layout, instances_last, run_shapes, signature
from jaxbai.engine.seeds import Seeds
from jaxbai.numerics.arrays import ArrayLike, HostArray, is_traced
from jaxbai.simulation.hosts import failing_together
from jaxbai.simulation.keep import Keep, statistics_for
from jaxbai.simulation.narrowing import narrowing_for
from jaxbai.simulation.result import Result


class Batch:
    """Every run that a call asks for. Nothing compiles until `simulate`."""

    @failing_together()
    def __init__(
        self,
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
    ) -> None:
        goal = delta, epsilon, sample_cost, max_samples
        if is_traced(policy, bandit, seeds, key, goal, assume, at):
            raise TypeError(
                "this drives the host, so it cannot be traced: use jb.simulate under jit"
            )
        statistics = statistics_for(bandit, keep, at)
        self.job = job = make_job(policy, bandit, *goal, assume, statistics)
        self.seeds = Seeds(seeds, job.shape)
        self.key = np.asarray(key_words(key))
        self.inputs = job.varied(self.seeds.batch)

        names = ("delta", "epsilon", "sample_cost", "max_samples")
        self.settings: dict[str, Any] = {"policy": policy, "bandit": bandit}
        self.settings |= {name: job.inputs[name].value for name in names}
        self.settings |= {"seeds": np.array(seeds), "key": self.key}
        optional = {
            "assume": assume,
            "at": None if at is None else np.ravel(np.array(at)),
            "keep": [name for name in statistics if name.strip() == name] or None,
        }
        self.settings |= {name: value for name, value in optional.items() if value is not None}

        self._setups = instances_last(job.setup, self.seeds.batch)
        self._signature = signature(self._setups)
        on_cpu, self.narrowing = jax.default_backend() == "cpu", narrowing_for(self._signature)
        self.layout = choose_layout(self._setups, self.seeds.n_runs, on_cpu, self.narrowing)
        self._driver: Driver | None = None
        shape = (*self.seeds.batch, bandit.n_arms)
        self._acceptable = np.broadcast_to(job.acceptable, shape).reshape(-1, shape[-1])
        self._sample_cost = np.broadcast_to(self.settings["sample_cost"], shape[:-1]).ravel()

    def simulate(
        self, runs: range, deliver: Callable[[range, HostArray, Result], None], bar: tqdm
    ) -> None:
        """Call `deliver(numbers, instances, flat result)` for each chunk, from several threads."""

        def grade(numbers: range, instance: HostArray, ended: Run) -> None:
            self._refuse_faults(numbers, np.asarray(ended.status))
            row = instance[:1] if instance[0] == instance[-1] else instance
            deliver(numbers, instance, self._graded(ended, row))

        # Not a `cached_property`, whose lock in Python 3.11 lets only one thread compile at a time.
        self._driver = self._driver or Driver(self._setups, self.layout, self.seeds, self.key)
        self._driver.drive(runs, grade, bar.update)

    def blank_result(self) -> Result:
        """A flat result of no runs, which has the fields and types of any other."""
        ended = run_shapes(self._signature).replace(states=None)
        empty = jax.tree.map(lambda leaf: np.zeros((0, *leaf.shape), leaf.dtype), ended)
        return self._graded(empty, np.zeros(0, int))

    def _graded(self, ended: Run, row: HostArray) -> Result:
        def is_acceptable(arms: HostArray) -> HostArray:
            first = row.reshape(-1, *[1] * (arms.ndim - 1)) * np.int64(self._acceptable.shape[1])
            return self._acceptable.take(first + arms, mode="clip")

        result = Result.of(ended, is_acceptable, self._sample_cost[row])
        return result.replace(inputs=self.inputs, settings=self.settings)

    def _refuse_faults(self, numbers: range, status: HostArray) -> None:
        if status.max() > Status.INVALID:
            first = int(np.argmax(status > Status.INVALID))
            instance, seed = self.seeds.locate(numbers[first : first + 1])
            where = f"instance {instance[0]}, " * bool(self.seeds.batch)
            message = Fault(status[first]).describe(*map(self.settings.get, ("policy", "bandit")))
            raise ValueError(f"{message} ({where}seed {seed.view(np.uint32)[0]})")


def progress_bar(total: int, progress: bool | None) -> tqdm:
    interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        total=total,
        unit=" runs",
        unit_scale=True,
        leave=False,
        miniters=0,
        delay=0 if progress else 1,
        disable=not (interactive if progress is None else progress),
    )
