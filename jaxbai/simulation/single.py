"""One run: `simulate` for use under `jit` and `vmap`, and `trace` for its history."""

from functools import partial, reduce
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.core.bandit import Bandit
from jaxbai.core.checks import as_numbers, deferred_conditions, require, require_whole
from jaxbai.core.fields import to_device_types
from jaxbai.core.job import Assumption, Job, make_job
from jaxbai.core.policy import Policy, Report
from jaxbai.core.rng import MAX_SEED, key_words, run_key
from jaxbai.core.run import Run, Setup, begin, step_alone
from jaxbai.core.status import RUNNING, Status
from jaxbai.core.step import report
from jaxbai.numerics.arrays import Array, ArrayLike, HostArray, PyTree
from jaxbai.simulation.keep import Keep, statistics_for
from jaxbai.simulation.result import Result

MAX_TRACE_CELLS = 50_000_000  # steps times arms


def simulate(
    policy: Policy,
    bandit: Bandit,
    seed: ArrayLike,
    *,
    delta: ArrayLike = 0.01,
    epsilon: ArrayLike = 0.0,
    sample_cost: ArrayLike = 1.0,
    key: Any = 0,
    max_samples: ArrayLike | None = None,
    assume: Assumption | None = None,
    keep: Keep = (),
    at: ArrayLike | None = None,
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
        statistics = statistics_for(bandit, keep, at)
        job = make_job(policy, bandit, delta, epsilon, sample_cost, max_samples, assume, statistics)
        setup, seed = _one_run(job, seed)
    valid = reduce(jnp.logical_and, conditions, jnp.bool_(True))
    return _simulate(setup, key_words(key), seed, valid, job.acceptable)


@jax.jit
def _simulate(setup: Setup, key: Array, seed: Array, valid: Array, acceptable: Array) -> Result:
    setup, run = _begin(_without_gradient(setup), key, seed)
    run = run.replace(status=jnp.where(valid, run.status, np.int32(Status.INVALID)))
    run = lax.while_loop(
        lambda run: run.status == RUNNING, lambda run: step_alone(setup, run)[0], run
    )
    return Result.of(run, acceptable.__getitem__, setup.problem.sample_cost)


@jax.custom_jvp
def _without_gradient(setup: Setup) -> Setup:
    return setup


@_without_gradient.defjvp
def _refuse_gradient(*_: PyTree) -> NoReturn:
    raise TypeError(
        "simulate has no gradient, since a run's outcome moves in jumps: differentiate "
        "jb.tuning.surrogate instead, or pass simulate's input through jax.lax.stop_gradient"
    )


class Trace(NamedTuple):
    """One run's history. Each array has a row a step, and all but `rounds` a column an arm.

    Attributes:
        rounds: The round of each step. One round may take several steps.
        pulled: Which arms the step pulled, or for a batch, how often.
        rewards: What they returned, or for a batch its mean, and NaN for the others.
        costs: The same for the costs, if the goal is a ratio.
        report: The policy's `Report` after each step, if it makes one.
        result: How the run ended, with the arms' labels.
    """

    rounds: HostArray
    pulled: HostArray
    rewards: HostArray
    costs: HostArray | None
    report: Report | None
    result: Result

    @property
    def pulls(self) -> HostArray:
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
    assume: Assumption | None = None,
    keep: Keep = (),
    at: ArrayLike | None = None,
) -> Trace:
    """The run that `run` makes for this seed, step by step.

    Example:
        >>> history = jb.trace(jb.SuccessiveElimination(), jb.Gaussian([1.0, 0.0, -5.0]))
        >>> bool(history.pulls[-1].sum() == history.result.samples)
        True
    """
    statistics = statistics_for(bandit, keep, at)
    job = make_job(policy, bandit, delta, epsilon, sample_cost, max_samples, assume, statistics)
    setup, checked_seed = _one_run(job, seed)
    setup, run = _begin(setup, key_words(key), checked_seed)
    length = max(16, min(1024, 2**18 // bandit.n_arms))
    blocks: list[PyTree] = []
    while run.status == RUNNING:
        require(
            len(blocks) * length * bandit.n_arms < MAX_TRACE_CELLS,
            f"a trace holds at most {MAX_TRACE_CELLS:,} steps times arms: "
            "give max_samples to trace the start of this run",
        )
        run, (moved, block) = _record(setup, run, length)
        keep_moved = partial(np.compress, np.asarray(moved), axis=0)
        blocks.append(jax.tree.map(keep_moved, jax.device_get(block)))

    rounds, pulled, observed, reports = jax.tree.map(lambda *x: np.concatenate(x), *blocks)
    rewards, costs = jax.tree.map(lambda x: np.where(pulled, x.astype(float), np.nan), observed)
    if reports is not None:
        reports = bandit.units.report_for_user(jax.tree.map(lambda x: x.astype(float), reports))
    ended = jax.device_get(run.replace(states=None))
    result = Result.of(ended, job.acceptable.__getitem__, job.setup.problem.sample_cost)
    result = result.replace(labels=bandit.labels)
    return Trace(rounds, pulled, bandit.units.for_user(rewards), costs, reports, result)


@partial(jax.jit, static_argnums=2)
def _record(setup: Setup, run: Run, length: int) -> tuple[Run, PyTree]:
    def record(run: Run) -> tuple[Run, PyTree]:
        run, pull, observation = step_alone(setup, run)
        beliefs = report(setup.policy, setup.problem, run.states.policy, run.clock, pull)
        pull, observation = pull.spread(setup.problem.n_arms, observation)
        return run, (run.status == RUNNING, (pull.round, pull.times, observation, beliefs))

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(record, run)[1])

    def record_unless_ended(run: Run, _: None) -> tuple[Run, PyTree]:
        return lax.cond(run.status == RUNNING, record, lambda run: (run, blank), run)

    return lax.scan(record_unless_ended, run, length=length)


def _one_run(job: Job, seed: ArrayLike) -> tuple[Setup, Array]:
    seed = as_numbers("seed", seed, dtype=None)
    if job.shape or seed.shape:
        raise ValueError(
            f"this takes one instance and one seed, but the batch has shape {job.shape} and the "
            f"seed {seed.shape}: use jb.run, or jax.vmap over jb.simulate"
        )
    require_whole("seed", seed, 0, MAX_SEED)
    return to_device_types(job.setup), seed.astype(np.uint32)


@jax.jit
def _begin(setup: Setup, key: Array, seed: Array) -> tuple[Setup, Run]:
    setup = setup.in_run(run_key(key, seed))
    return setup, begin(setup)
