"""A policy's state, fed with real answers instead of simulated ones."""

from collections.abc import Sequence
from copy import copy
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax

from jaxbai.core.fields import to_device_types
from jaxbai.core.policy import Policy, Report
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.core.rng import run_key
from jaxbai.core.status import Fault, Status
from jaxbai.core.step import Proposal, absorb, expect, initial_state, propose, propose_pull, report
from jaxbai.numerics.arrays import Array, HostArray, PyTree
from jaxbai.numerics.limits import MAX_COUNT

_STEPS_A_CALL = 16


class Step(NamedTuple):
    """A step's round and arms, and a row of reward (and cost) for each arm once answered."""

    round: int
    arms: Sequence[int]
    answers: Any = None


class Progress(NamedTuple):
    state: PyTree
    clock: Clock


class Stepper:
    """Immutable, so that whatever fails leaves the experiment as it was."""

    def __init__(self, policy: Policy, problem: Problem, key: HostArray, seed: int) -> None:
        self.policy, problem = to_device_types((policy, problem))
        self.problem, self.progress, proposal = _begin(self.policy, problem, key, np.uint32(seed))
        self.last: Pull | None = None
        self._read(proposal)

    def _read(self, proposal: Proposal) -> None:
        self.proposal: Proposal = jax.tree.map(np.asarray, proposal)
        self.best = int(proposal.arm) if self.proposal.status == Status.STOPPED else None

    def after(self, steps: Sequence[Step]) -> "Stepper":
        """The state after these answered steps, whether or not the policy would choose them."""
        stepper = copy(self)
        for start in range(0, len(steps), _STEPS_A_CALL):
            some = steps[start : start + _STEPS_A_CALL]
            pulls, answers = self._pack(some)
            stepper.progress, proposal = _learn(
                self.policy, self.problem, stepper.progress, pulls, answers, np.int32(len(some))
            )
            stepper.last = jax.tree.map(itemgetter(len(some) - 1), pulls)
        stepper._read(proposal)
        return stepper

    def _pack(self, steps: Sequence[Step]) -> tuple[PyTree, HostArray]:
        """The steps as arrays, in the form that the policy selects if they fit it."""
        form = self.proposal.pull
        sparse = form.arms is not None and all(len(step.arms) <= len(form.mask) for step in steps)
        shape = (_STEPS_A_CALL, len(form.mask) if sparse else self.problem.n_arms)
        rounds, masks = np.zeros(_STEPS_A_CALL, np.int32), np.zeros(shape, bool)
        arms = np.zeros(shape, np.int32)
        answers = np.zeros((*shape, 1 if self.problem.costs is None else 2))
        for row, step in enumerate(steps):
            entries = slice(len(step.arms)) if sparse else list(step.arms)
            rounds[row], masks[row, entries] = step.round, True
            arms[row, entries], answers[row, entries] = step.arms, step.answers
        return Pull._make((rounds, masks, arms if sparse else None, None)), answers

    def plan(self, count: int) -> list[Step]:
        """The next steps, chosen without the answers to any of them."""
        progress, (status, _, pull), steps = self.progress, self.proposal, []
        while True:
            if status == Status.ROUND_LIMIT:
                raise OverflowError(f"the policy asks for a round past {MAX_COUNT - 1:,}")
            if status > Status.INVALID:
                raise ValueError(Fault(int(status)).describe(self.policy))
            arms = np.flatnonzero(pull.mask) if pull.arms is None else pull.arms[pull.mask]
            steps.append(Step(int(pull.round), arms.tolist()))
            if len(steps) >= count:
                return steps
            progress, proposal = _expect(self.policy, self.problem, progress, pull)
            status, _, pull = jax.tree.map(np.asarray, proposal)

    def report(self) -> Report | None:
        if self.last is None:
            return None
        return jax.device_get(_report(self.policy, self.problem, *self.progress, self.last))


@jax.jit
def _begin(
    policy: Policy, problem: Problem, key: Array, seed: Array
) -> tuple[Problem, Progress, Proposal]:
    problem = problem.in_run(run_key(key, seed))
    progress = Progress(initial_state(policy, problem), Clock.start())
    return problem, progress, propose(policy, problem, *progress)


@jax.jit
def _learn(
    policy: Policy, problem: Problem, progress: Progress, pulls: Pull, answers: Array, count: Array
) -> tuple[Progress, Proposal]:
    def learn_one(row: Array, progress: Progress) -> Progress:
        pull, answer = jax.tree.map(itemgetter(row), pulls), Observation(*answers[row].T)
        clock = progress.clock.after(pull)
        return Progress(absorb(policy, problem, progress.state, clock, pull, answer), clock)

    progress = lax.fori_loop(0, count, learn_one, progress)
    return progress, propose(policy, problem, *progress)


@jax.jit
def _expect(
    policy: Policy, problem: Problem, progress: Progress, pull: Pull
) -> tuple[Progress, Proposal]:
    clock = progress.clock.after(pull)
    progress = Progress(expect(policy, problem, progress.state, clock, pull), clock)
    return progress, propose_pull(policy, problem, *progress)


_report = jax.jit(report)
