"""One step of one run. The pool, `simulate` and `trace` all take this step."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbai.core import rng
from jaxbai.core.bandit import Bandit, Observation
from jaxbai.core.checks import MAX_COUNT
from jaxbai.core.policy import Clock, Policy, Pull
from jaxbai.core.problem import Problem
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import where
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import T, Tree, field


class Status(IntEnum):
    """Why a run ended."""

    STOPPED = 0  # by the policy's own rule
    SAMPLE_CAP = 1  # the next step would pass max_samples
    ROUND_LIMIT = 2  # the next step would come in round 2**31 - 1 or later
    INVALID = 3  # traced input failed a check, or the policy went back in time


RUNNING = -1


class Setup(Tree):
    """What stays fixed during a run."""

    policy: Policy
    bandit: Bandit
    problem: Problem
    max_samples: Array


class Run(Tree):
    """What changes during a run. `spend` and `pulls` are None unless wanted."""

    state: Any
    clock: Clock
    status: Array
    arm: Array
    spend: Sum | None
    pulls: Array = field(per_arm=True)


def begin(setup: Setup, keep_pulls: bool) -> Run:
    zero = jnp.int32(0)
    return Run(
        state=jax.tree.map(_strongly_typed, setup.policy.init(setup.problem)),
        clock=Clock(zero, zero, zero),
        status=jnp.int32(RUNNING),
        arm=jnp.int32(-1),
        spend=None if setup.problem.costs is None else Sum.zeros(),
        pulls=jnp.zeros(setup.problem.n_arms, jnp.int32) if keep_pulls else None,
    )


def bind_run(setup: Setup, key: rng.RunKey, arms: Array = None) -> Setup:
    """The setup as one run sees it, with these arms (by default all) on the arm axis."""
    arms = jnp.arange(setup.problem.n_arms, dtype=jnp.int32) if arms is None else arms
    return setup.replace(problem=rng.with_priority(setup.problem, key, arms))


def next_pull(setup: Setup, key: rng.RunKey, run: Run) -> Pull:
    u = rng.policy_uniform(key, run.clock.step)
    pull = setup.policy.select(setup.problem, run.state, run.clock, u)
    if not jnp.issubdtype(jnp.result_type(pull.round), jnp.integer):
        raise TypeError(f"{type(setup.policy).__name__}.select must give an integer round")
    arms = None if pull.arms is None else jnp.asarray(pull.arms, jnp.int32)
    return Pull(jnp.asarray(pull.round, jnp.int32), jnp.asarray(pull.mask, bool), arms)


def step(
    setup: Setup,
    key: rng.RunKey,
    run: Run,
    bits: Callable[[int], Array] | None = None,
) -> tuple[Run, Pull, Observation]:
    """Stop, or pull and update. Once a run has ended, its state and its step count mean nothing.

    `bits` gives the step's random words, where the caller has drawn them already.
    """
    policy, bandit, problem, clock = setup.policy, setup.bandit, setup.problem, run.clock
    if not bandit.shifts_bounds:  # With the bandit's own arrays, what both need is computed once.
        problem = problem.replace(rewards=bandit.rewards, costs=bandit.costs)
        setup = setup.replace(problem=problem)
    done, arm = policy.decide(problem, run.state, clock)
    pull = next_pull(setup, key, run)
    n_pulls = pull.mask.sum(dtype=jnp.int32)

    running = run.status == RUNNING
    status = jnp.where(running, _status(setup, clock, done, pull.round, n_pulls), run.status)
    moves = status == RUNNING

    if bits is None:
        arms = problem.arms if pull.arms is None else pull.arms
        bits = partial(rng.words, key, clock.step, arms)
    observation = pull.take(bandit).sample(pull.round, bits)
    # XLA updates in place only what waits for the decision. A mask of all arms stays as it is,
    # so that counts of it are shared.
    pulled, after = pull.mask & moves, clock.after(pull)
    observation = jax.tree.map(lambda values: jnp.where(pulled, values, 0), observation)
    if pull.arms is not None:
        pull = pull._replace(mask=pulled)

    if run.spend is not None:
        run = run.replace(spend=choose(moves, run.spend.add(observation.cost.sum()), run.spend))
    if run.pulls is not None:
        run = run.replace(pulls=run.pulls + (pull.spread(problem.n_arms, ())[0].mask & moves))
    run = run.replace(
        state=learn(policy, problem, run.state, after, pull, observation),
        clock=choose(moves, after, clock._replace(step=after.step)),
        status=status,
        arm=jnp.where(running & done, jnp.asarray(arm, jnp.int32), run.arm),
    )
    return run, pull, observation


def learn(
    policy: Policy, problem: Problem, state: T, clock: Clock, pull: Pull, observation: Observation
) -> T:
    """The policy's update, with the types that its state began with."""
    updated = policy.update(problem, state, clock, pull, observation)
    return jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), updated, state)


def _status(setup: Setup, clock: Clock, done: Array, round: Array, n_pulls: Array) -> Array:
    # A sum of two int32 rounds that overflows comes out negative.
    out_of_rounds = (round < 0) | (round == MAX_COUNT)
    # Capping the steps too ends a policy that never pulls.
    capped = (n_pulls > setup.max_samples - clock.samples) | (clock.step >= setup.max_samples)
    status = jnp.where(capped, np.int32(Status.SAMPLE_CAP), np.int32(RUNNING))
    status = jnp.where(round < jnp.maximum(clock.round, 1), np.int32(Status.INVALID), status)
    status = jnp.where(out_of_rounds, np.int32(Status.ROUND_LIMIT), status)
    return jnp.where(done, np.int32(Status.STOPPED), status)


def choose(condition: Array, chosen: T, otherwise: T) -> T:
    return jax.tree.map(partial(where, condition), chosen, otherwise)


def _strongly_typed(leaf: Array) -> Array:
    return jnp.asarray(leaf, jnp.result_type(leaf))
