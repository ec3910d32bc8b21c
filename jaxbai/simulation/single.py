"""One run: `simulate` for use under `jit` and `vmap`, and `trace` for its history."""

from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.core.bandit import Bandit
from jaxbai.core.checks import as_numbers, deferred_conditions, require, require_whole
from jaxbai.core.job import Job, make_job, to_device_types
from jaxbai.core.policy import Policy, Report
from jaxbai.core.rng import RunKey, key_words, run_key
from jaxbai.core.step import RUNNING, Run, Setup, Status, begin, bind_run, step
from jaxbai.engine.seeds import MAX_SEED
from jaxbai.numerics.arrays import Array
from jaxbai.simulation.result import Result

MAX_TRACE_CELLS = 50_000_000  # steps times arms


def simulate(
    policy: Policy,
    bandit: Bandit,
    seed: Array,
    *,
    delta: Array = 0.01,
    epsilon: Array = 0.0,
    sample_cost: Array = 1.0,
    key: Any = 0,
    max_samples: Array = None,
) -> Result:
    """One run as a pure `lax.while_loop`: the run that `run` makes for this seed.

    Traced input cannot raise an error, so where it is invalid the status is `Status.INVALID`.

    Example:
        >>> bandit = jb.Gaussian([1.0, 0.0])
        >>> one = lambda seed: jb.simulate(jb.LUCB(), bandit, seed)
        >>> jax.vmap(one)(np.arange(3)).arm.tolist()
        [0, 0, 0]
    """
    with deferred_conditions() as conditions:
        job = make_job(policy, bandit, delta, epsilon, sample_cost, max_samples)
        setup, seed = _one_run(job, seed)
    valid = reduce(jnp.logical_and, conditions, jnp.bool_(True))
    return _simulate(setup, key_words(key), seed, valid, job.acceptable)


@jax.jit
def _simulate(setup: Setup, key: Array, seed: Array, valid: Array, acceptable: Array) -> Result:
    setup, own_key, run = _begin(setup, key, seed)
    run = run.replace(status=jnp.where(valid, run.status, np.int32(Status.INVALID)))
    run = lax.while_loop(
        lambda run: run.status == RUNNING, lambda run: step(setup, own_key, run)[0], run
    )
    return Result.of(run, acceptable[run.arm], setup.problem.sample_cost)


class Trace(NamedTuple):
    """One run's history. Each array has a row a step, and all but `rounds` a column an arm.

    Attributes:
        rounds: The round of each step. One round may take several steps.
        pulled: Which arms the step pulled.
        rewards, costs: What they returned, and NaN for the others. Only ratios have costs.
        report: The policy's `Report` after each step, if it makes one.
        result: How the run ended, with the arms' labels.
    """

    rounds: Array
    pulled: Array
    rewards: Array
    costs: Array
    report: Report | None
    result: Result

    @property
    def pulls(self) -> Array:
        """The pulls of each arm so far."""
        return self.pulled.cumsum(0)


def trace(
    policy: Policy,
    bandit: Bandit,
    seed: int = 0,
    *,
    delta: float = 0.01,
    epsilon: float = 0.0,
    sample_cost: float = 1.0,
    key: Any = 0,
    max_samples: int | None = None,
) -> Trace:
    """The run that `run` makes for this seed, step by step.

    Example:
        >>> history = jb.trace(jb.SuccessiveElimination(), jb.Gaussian([1.0, 0.0, -5.0]))
        >>> bool(history.pulls[-1].sum() == history.result.samples)
        True
    """
    job = make_job(policy, bandit, delta, epsilon, sample_cost, max_samples)
    setup, seed = _one_run(job, seed)
    setup = setup.replace(problem=setup.problem.replace(watched=True))
    setup, own_key, run = _begin(setup, key_words(key), seed)
    length = max(16, min(1024, 2**18 // bandit.n_arms))
    blocks: list[Any] = []
    while run.status == RUNNING:
        require(
            len(blocks) * length * bandit.n_arms < MAX_TRACE_CELLS,
            f"a trace holds at most {MAX_TRACE_CELLS:,} steps times arms: "
            "give max_samples to trace the start of this run",
        )
        run, (moved, block) = _record(setup, own_key, run, length)
        blocks.append(
            jax.tree.map(partial(np.compress, np.asarray(moved), axis=0), jax.device_get(block))
        )

    rounds, pulled, (rewards, costs), report = jax.tree.map(lambda *x: np.concatenate(x), *blocks)
    rewards, costs = jax.tree.map(
        lambda values: np.where(pulled, values.astype(float), np.nan), (rewards, costs)
    )
    run = jax.device_get(run)
    result = Result.of(run, job.acceptable[run.arm], job.setup.problem.sample_cost)
    result = result.replace(labels=bandit.labels)
    report = report and report.mapped(lambda values: bandit.uncentred(values.astype(float)))
    return Trace(rounds, pulled, bandit.uncentred(rewards), costs, report, result)


@partial(jax.jit, static_argnums=3)
def _record(setup: Setup, key: RunKey, run: Run, length: int) -> tuple[Run, Any]:
    def record(run: Run, _: None) -> tuple[Run, Any]:
        run, pull, observation = step(setup, key, run)
        pull, observation = pull.spread(setup.problem.n_arms, observation)
        report = setup.policy.report(setup.problem, run.state, run.clock, pull)
        return run, (run.status == RUNNING, (pull.round, pull.mask, observation, report))

    return lax.scan(record, run, length=length)


def _one_run(job: Job, seed: Array) -> tuple[Setup, Array]:
    seed = as_numbers("seed", seed, dtype=None)
    if job.shape or seed.shape:
        raise ValueError(
            f"this takes one instance and one seed, but the batch has shape {job.shape} and the "
            f"seed {seed.shape}: use jb.run, or jax.vmap over jb.simulate"
        )
    require_whole("seed", seed, 0, MAX_SEED)
    return to_device_types(job.setup), seed.astype(np.uint32)


@jax.jit
def _begin(setup: Setup, key: Array, seed: Array) -> tuple[Setup, RunKey, Run]:
    own_key = run_key(key, seed)
    setup = bind_run(setup, own_key)
    return setup, own_key, begin(setup, keep_pulls=False)
