"""A policy's state, fed with real answers instead of simulated ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax

from jaxbai.core.bandit import Observation
from jaxbai.core.checks import MAX_COUNT
from jaxbai.core.job import to_device_types
from jaxbai.core.policy import Policy, Pull, Report
from jaxbai.core.problem import Problem
from jaxbai.core.rng import RunKey, run_key
from jaxbai.core.step import Run, Setup, begin, bind_run, learn, next_pull
from jaxbai.numerics.arrays import Array

_STEPS_A_CALL = 16


class Step(NamedTuple):
    """A step's round and arms, and a row of reward (and cost) for each arm once answered."""

    round: int
    arms: Sequence[int]
    answers: Array = None


class Stepper:
    """Immutable, so that whatever fails leaves the experiment as it was."""

    def __init__(self, policy: Policy, problem: Problem, key: Array, seed: int) -> None:
        problem = problem.replace(watched=True)
        setup = to_device_types(Setup(policy, None, problem, None))  # type: ignore[arg-type]
        self.setup, self.key, self.run, self.outlook = _begin(setup, key, np.uint32(seed))
        self.last: Pull | None = None
        self._read()

    def _read(self) -> None:
        done, arm, self.pull = jax.tree.map(np.asarray, self.outlook)
        self.best = int(arm) if done else None

    def after(self, steps: Sequence[Step]) -> "Stepper":
        """The state after these answered steps, whether or not the policy would choose them."""
        stepper = object.__new__(Stepper)
        vars(stepper).update(vars(self))
        for start in range(0, len(steps), _STEPS_A_CALL):
            some = steps[start : start + _STEPS_A_CALL]
            pulls, answers = self._pack(some)
            stepper.run, stepper.outlook = _learn(
                self.setup, self.key, stepper.run, pulls, answers, np.int32(len(some))
            )
            stepper.last = Pull(*(None if x is None else x[len(some) - 1] for x in pulls))
        stepper._read()
        return stepper

    def _pack(self, steps: Sequence[Step]) -> tuple[Pull, Array]:
        """The steps as arrays, in the form that the policy selects if they fit it."""
        sparse = self.pull.arms is not None and all(
            len(step.arms) <= len(self.pull.arms) for step in steps
        )
        shape = (_STEPS_A_CALL, len(self.pull.mask) if sparse else self.setup.problem.n_arms)
        pulls = Pull(
            np.zeros(_STEPS_A_CALL, np.int32),
            np.zeros(shape, bool),
            np.zeros(shape, np.int32) if sparse else None,
        )
        answers = np.zeros((*shape, 1 if self.setup.problem.costs is None else 2))
        for row, step in enumerate(steps):
            entries = slice(len(step.arms)) if sparse else list(step.arms)
            pulls.round[row], pulls.mask[row, entries], answers[row, entries] = (
                step.round,
                True,
                step.answers,
            )
            if sparse:
                pulls.arms[row, entries] = step.arms
        return pulls, answers

    def plan(self, count: int) -> list[Step]:
        """The next steps, chosen without the answers to any of them."""
        run, pull, steps = self.run, self.pull, []
        while True:
            if not 1 <= pull.round < MAX_COUNT:
                raise OverflowError(f"the policy asks for a round past {MAX_COUNT - 1:,}")
            arms = np.flatnonzero(pull.mask) if pull.arms is None else pull.arms[pull.mask]
            steps.append(Step(int(pull.round), arms.tolist()))
            if len(steps) >= count:
                return steps
            run, pull = _expect(self.setup, self.key, run, pull)
            pull = jax.tree.map(np.asarray, pull)

    def report(self) -> Report | None:
        return (
            None if self.last is None else jax.device_get(_report(self.setup, self.run, self.last))
        )


def _outlook(setup: Setup, key: RunKey, run: Run) -> tuple[Array, Array, Pull]:
    return *setup.policy.decide(setup.problem, run.state, run.clock), next_pull(setup, key, run)


@jax.jit
def _begin(setup: Setup, key: Array, seed: Array) -> tuple[Setup, RunKey, Run, Any]:
    own_key = run_key(key, seed)
    setup = bind_run(setup, own_key)
    run = begin(setup, keep_pulls=False).replace(status=None, arm=None, spend=None)
    return setup, own_key, run, _outlook(setup, own_key, run)


@jax.jit
def _learn(
    setup: Setup, key: RunKey, run: Run, pulls: Pull, answers: Array, count: Array
) -> tuple[Run, Any]:
    def learn_one(row: Array, run: Run) -> Run:
        pull = jax.tree.map(lambda x: x[row], pulls)
        clock = run.clock.after(pull)
        state = learn(
            setup.policy, setup.problem, run.state, clock, pull, Observation(*answers[row].T)
        )
        return run.replace(state=state, clock=clock)

    run = lax.fori_loop(0, count, learn_one, run)
    return run, _outlook(setup, key, run)


@jax.jit
def _expect(setup: Setup, key: RunKey, run: Run, pull: Pull) -> tuple[Run, Pull]:
    clock = run.clock.after(pull)
    run = run.replace(state=setup.policy.expect(setup.problem, run.state, clock, pull), clock=clock)
    return run, next_pull(setup, key, run)


@jax.jit
def _report(setup: Setup, run: Run, pull: Pull) -> Report | None:
    return setup.policy.report(
        setup.problem, run.state, run.clock, pull.spread(setup.problem.n_arms, ())[0]
    )
