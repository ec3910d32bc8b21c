"""The loops over a policy's steps. Arrays go in and out in few, flat pieces: each costs time."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.core.policy import Policy
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull, Totals
from jaxbai.core.rng import Stream, run_key
from jaxbai.core.step import (
    absorb,
    expect,
    initial_state,
    propose,
    propose_pull,
    recommend,
    report,
    select,
)
from jaxbai.engine.cpu.xla import compiler_options
from jaxbai.engine.layout import in_one_kernel_if_possible
from jaxbai.numerics.arrays import Array, PyTree
from jaxbai.numerics.control import loop

ENTRIES_A_CALL = 4096

# Steps are rows of integers: the round, then for each entry its pulls, then for each its arm.
# A proposal is such a row after these:
TAKEN, STATUS, NAMED, STEP = range(4)
ALL_ARMS = -2  # in place of each arm, where the entries are the whole arm axis

_compile = partial(jax.jit, compiler_options=compiler_options(one_kernel=False))


class Rules(NamedTuple):
    """What stays the same throughout an experiment."""

    policy: Policy
    problem: Problem
    key: Array
    seed: Array

    def in_run(self) -> tuple[Policy, Problem]:
        return self.policy, self.problem.in_run(run_key(self.key, self.seed))


class Progress(NamedTuple):
    state: PyTree
    clock: Clock


@_compile
def begin(rules: Rules) -> tuple[list[Array], Array]:
    """The leaves of the first `Progress`, and zeros in the shape of a step's row."""
    policy, problem = rules.in_run()
    progress = Progress(initial_state(policy, problem), Clock.start())
    return jax.tree.leaves(progress), jnp.zeros_like(_row(select(policy, problem, *progress)))


@_compile
def learn(
    rules: Rules, leaves: list[Array], steps: Array, values: Array
) -> tuple[list[Array], Array, dict[str, Array]]:
    """Apply steps until the policy stops or, if paired, wants other arms.

    The last row of `steps` holds how many there are, and whether to apply them all regardless.
    It gives the new leaves, the proposal, and what the policy believes.
    """
    policy, problem = rules.in_run()
    progress = _unflatten(policy, problem, leaves)
    first = propose(policy, problem, *progress)

    if first.pull.counts is not None and (values.shape[-1] < 2 or problem.costs is not None):
        raise TypeError(f"live, only jb.Race(batch=n) takes totals; got {type(policy).__name__}")

    arguments = policy, problem, progress, first.pull, steps, values, steps[-1, 0]
    taken, progress = in_one_kernel_if_possible(_apply_steps, *arguments)
    proposal = propose(policy, problem, *progress)
    last = _pull(steps[jnp.maximum(taken - 1, 0)], values.shape[1], first.pull)
    said = report(policy, problem, progress.state, progress.clock, last)
    beliefs = {"leader": recommend(policy, problem, *progress)}
    if said is not None:
        beliefs |= {name: x for name, x in said._asdict().items() if x is not None}
    if hasattr(policy, "plausible"):
        beliefs["plausible"] = policy.plausible(progress.state)
    head = jnp.stack([taken, proposal.status, proposal.arm])
    return jax.tree.leaves(progress), jnp.concatenate([head, _row(proposal.pull)]), beliefs


def _apply_steps(
    policy: Policy,
    problem: Problem,
    progress: Progress,
    first: Pull,
    steps: Array,
    values: Array,
    count: Array,
) -> tuple[Array, Progress]:
    def goes_on(carry: tuple[Array, Progress, Array]) -> Array:
        taken, _, unchanged = carry
        return (taken < count) & (unchanged | (steps[-1, 1] > 0))

    def learn_one(carry: tuple[Array, Progress, Array]) -> tuple[Array, Progress, Array]:
        taken, (state, clock), _ = carry
        pull, told = _pull(steps[taken], values.shape[1], first), values[taken].T
        clock = clock.after(pull)
        answer = Observation(*told) if pull.counts is None else Totals(pull.counts, *told)
        progress = Progress(absorb(policy, problem, state, clock, pull, answer), clock)
        done, _ = policy.decide(problem.drawing_from(Stream.DECIDE), *progress)
        unchanged = jnp.logical_not(done)
        if policy.paired:
            unchanged &= (select(policy, problem, *progress).mask == first.mask).all()
        return taken + 1, progress, unchanged

    return lax.while_loop(goes_on, learn_one, (jnp.int32(0), progress, jnp.bool_(True)))[:2]


@partial(_compile, static_argnames="width")
def look_ahead(
    rules: Rules, leaves: list[Array], steps: Array, width: int
) -> tuple[list[Array], Array, Array]:
    """Expect steps whose answers are to come, and choose more after them.

    The last row of `steps` holds how many are given, and how many to choose. It gives the new
    leaves, all the steps, and the status of each that was chosen.
    """
    policy, problem = rules.in_run()
    given, wanted = steps[-1, 0], steps[-1, 1]

    def turn(index: Array, carry: tuple[Progress, Array, Array]) -> tuple[Progress, Array, Array]:
        (state, clock), rows, statuses = carry
        status, _, chosen = propose_pull(policy, problem, state, clock)
        row = rows[index]
        if (own := _row(chosen)).shape == row.shape:  # Else steps are only given.
            row = jnp.where(index < given, row, own)
        pull = _pull(row, width, chosen)
        clock = clock.after(pull)
        progress = Progress(expect(policy, problem, state, clock, pull), clock)
        return progress, rows.at[index].set(row), statuses.at[index].set(status)

    start = _unflatten(policy, problem, leaves), steps, jnp.zeros(len(steps), jnp.int32)
    progress, steps, statuses = loop(given + wanted, turn, start)
    return jax.tree.leaves(progress), steps, statuses


def _unflatten(policy: Policy, problem: Problem, leaves: list[Array]) -> Progress:
    state = jax.eval_shape(lambda: policy.init(problem.drawing_from(Stream.INIT)))
    form = Progress(state, Clock.start())
    return jax.tree.unflatten(jax.tree.structure(form), leaves)


def _row(pull: Pull) -> Array:
    arms = jnp.full(len(pull.mask), ALL_ARMS, np.int32) if pull.arms is None else pull.arms.clip(-1)
    return jnp.concatenate([pull.round[None], pull.times.astype(np.int32), arms])


def _pull(row: Array, width: int, form: Pull) -> Pull:
    """Undo `_row`. Steps that do not fit the policy's own form come over all the arms."""
    sparse = form.arms is not None and width == len(form.arms)
    times, arms = row[1 : 1 + width], row[1 + width :]
    return Pull(row[0], times > 0, arms if sparse else None, None if form.counts is None else times)
