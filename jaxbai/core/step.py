"""The policy's half of a step, with its checks. Simulations and live experiments both take it."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxbai.core.policy import Policy, Report
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull, Totals, no_answer
from jaxbai.core.rng import Stream, slot, words
from jaxbai.core.state import cast_like, with_stable_types
from jaxbai.core.status import RUNNING, Fault, Status
from jaxbai.numerics.arrays import Array, PyTree
from jaxbai.numerics.indexing import has_repeat
from jaxbai.numerics.limits import MAX_COUNT
from jaxbai.numerics.random import uniform


class Proposal(NamedTuple):
    """What a policy would do next.

    Attributes:
        status: `RUNNING` if it makes `pull`, `Status.STOPPED` if it names `arm`, and otherwise
            `Status.ROUND_LIMIT` or a `Fault`.
    """

    status: Array
    arm: Array
    pull: Pull

    @property
    def stops(self) -> Array:
        return self.status == np.int32(Status.STOPPED)


def initial_state(policy: Policy, problem: Problem) -> PyTree:
    def after_a_step(state: PyTree) -> PyTree:
        pull = select(policy, problem, state, Clock.start())
        observation = no_answer(pull, problem.costs is not None)
        return policy.update(
            problem.drawing_from(Stream.UPDATE), state, Clock.start().after(pull), pull, observation
        )

    state = policy.init(problem.drawing_from(Stream.INIT))
    return with_stable_types(state, after_a_step, f"{type(policy).__name__}.update")


def propose(policy: Policy, problem: Problem, state: PyTree, clock: Clock) -> Proposal:
    done, arm = policy.decide(problem.drawing_from(Stream.DECIDE), state, clock)
    if np.shape(done) or np.shape(arm):
        raise TypeError(f"{type(policy).__name__}.decide must give two scalars: stop, and the arm")
    arm, (status, _, pull) = _checked_arm(problem, arm), propose_pull(policy, problem, state, clock)
    verdict = jnp.where(arm < 0, np.int32(Fault.ANSWER), np.int32(Status.STOPPED))
    return Proposal(jnp.where(done, verdict, status), arm, pull)


def propose_pull(policy: Policy, problem: Problem, state: PyTree, clock: Clock) -> Proposal:
    """What the policy would do if it could not stop."""
    pull = select(policy, problem, state, clock)
    # Each outcome overrules those before it.
    outcomes: list[tuple[Array, int]] = []
    if pull.arms is not None:
        unknown = pull.mask & (_checked_arm(problem, pull.arms) < 0)
        outcomes += [(has_repeat(pull.arms, pull.mask), Fault.REPEAT), (unknown.any(), Fault.ARM)]
    if pull.counts is not None:
        outcomes += [((pull.mask & (pull.counts < 1)).any(), Fault.COUNT)]
    outcomes += [
        (pull.round < jnp.maximum(clock.round, 1), Fault.ROUND),
        # A sum of two int32 rounds that overflows comes out negative.
        ((pull.round < 0) | (pull.round == MAX_COUNT), Status.ROUND_LIMIT),
    ]
    status = jnp.int32(RUNNING)
    for condition, outcome in outcomes:
        status = jnp.where(condition, np.int32(outcome), status)
    return Proposal(status, jnp.int32(-1), pull)


def select(policy: Policy, problem: Problem, state: PyTree, clock: Clock) -> Pull:
    """The policy's next pulls, as arrays of fixed types."""
    u = uniform(words(problem.key, clock.step, slot(Stream.UNIFORM, 0)))
    pull = policy.select(problem.drawing_from(Stream.SELECT), state, clock, u)
    method = f"{type(policy).__name__}.select"
    if not isinstance(pull, Pull):
        raise TypeError(f"{method} must give a jb.Pull; got {pull!r:.80}")
    if np.shape(pull.round) or not jnp.issubdtype(jnp.result_type(pull.round), jnp.integer):
        raise TypeError(f"{method} must give an integer round")
    mask, arms = jnp.asarray(pull.mask, bool), None if pull.arms is None else _as_index(pull.arms)
    if mask.ndim != 1 or mask.shape != (problem.arms if arms is None else arms).shape:
        raise TypeError(
            f"{method} must give jb.Pull(round, mask) with an entry for every arm, or "
            f"jb.Pull.of(round, arm, …) with scalars; its mask has shape {mask.shape}"
        )
    counts = None if pull.counts is None else jnp.broadcast_to(_as_index(pull.counts), mask.shape)
    return Pull(_as_index(pull.round), mask, arms, counts)


def absorb(
    policy: Policy,
    problem: Problem,
    state: PyTree,
    clock: Clock,
    pull: Pull,
    answer: Observation | Totals,
) -> PyTree:
    """The state after `pull`, which `clock` already counts."""
    updated = policy.update(problem.drawing_from(Stream.UPDATE), state, clock, pull, answer)
    return cast_like(state, updated)


def expect(policy: Policy, problem: Problem, state: PyTree, clock: Clock, pull: Pull) -> PyTree:
    return cast_like(state, policy.expect(problem.drawing_from(Stream.EXPECT), state, clock, pull))


def recommend(policy: Policy, problem: Problem, state: PyTree, clock: Clock) -> Array:
    """The policy's leader, or −1 if it names no arm."""
    arm = policy.recommend(problem.drawing_from(Stream.RECOMMEND), state, clock)
    return _checked_arm(problem, arm)


def report(
    policy: Policy, problem: Problem, state: PyTree, clock: Clock, pull: Pull
) -> Report | None:
    dense, _ = pull.spread(problem.n_arms, ())
    return policy.report(problem.drawing_from(Stream.REPORT), state, clock, dense)


def _checked_arm(problem: Problem, arm: Array) -> Array:
    arm = _as_index(arm)
    return jnp.where(arm.astype(jnp.uint32) < problem.n_arms, arm, -1)


def _as_index(value: Array) -> Array:
    """`value` as int32, and −1 where that would change it."""
    value = jnp.asarray(value)
    index = value.astype(jnp.int32)
    return index if value.dtype == index.dtype else jnp.where(index == value, index, -1)
