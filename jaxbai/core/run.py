"""One simulated run: the policy's half of a step, the bandit's half, and the statistics."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbai.core.bandit import NO_TOTALS, Bandit, SeparableBandit
from jaxbai.core.policy import Policy
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull, Totals, as_observation, no_answer
from jaxbai.core.rng import ArmSlots, Rng, RunKey, Slots, Stream, Words, words
from jaxbai.core.state import cast_like, with_stable_types
from jaxbai.core.statistic import Statistic, Step
from jaxbai.core.status import RUNNING, Fault, Status
from jaxbai.core.step import absorb, initial_state, propose, recommend, select
from jaxbai.numerics import indexing
from jaxbai.numerics.arrays import Array, PyTree
from jaxbai.numerics.control import choose, where_needed
from jaxbai.numerics.tree import Tree, field


class Setup(Tree):
    """What stays fixed during a run.

    Attributes:
        shares_noise: Whether the policy is told the bandit's own noise model, as it stands.
    """

    policy: Policy = field()
    bandit: Bandit = field()
    problem: Problem = field()
    max_samples: Array = field(rounds=True)
    statistics: dict[str, Statistic] = field(table=True)
    shares_noise: bool = field(static=True)

    def in_run(self, key: RunKey, arms: Array | None = None) -> "Setup":
        return self.replace(problem=self.problem.in_run(key, arms))


class States(NamedTuple):
    policy: PyTree
    bandit: PyTree


class Run(Tree):
    """What changes during a run. Once it has ended, its states and its step count mean nothing.

    Attributes:
        status: `RUNNING`, a `Status` or a `Fault`.
        leader: The arm that the policy named, or else the one that `note_leader` last found.
        kept: The value of each statistic.
    """

    states: States
    clock: Clock
    status: Array
    leader: Array
    kept: dict[str, PyTree]


@partial(jax.jit, inline=True)  # It is traced once for each set of shapes.
def begin(setup: Setup) -> Run:
    policy, bandit, problem, clock = setup.policy, setup.bandit, setup.problem, Clock.start()
    first_words = partial(words, problem.key, 0)
    nothing = Pull(clock.round, jnp.zeros(problem.n_arms, bool))
    states = States(
        initial_state(policy, problem),
        with_stable_types(
            bandit.init(Rng(first_words, Slots(Stream.BANDIT_INIT))),
            lambda state: sample(setup, state, nothing, first_words)[0],
            f"{type(bandit).__name__}.sample",
        ),
    )

    def start() -> Step:
        observation = no_answer(nothing, problem.costs is not None)
        return _step_record(setup, states.policy, clock, nothing, observation)

    def first_value(statistic: Statistic) -> PyTree:
        method = f"{type(statistic).__name__}.update"
        value = statistic.init(start())
        return with_stable_types(value, lambda value: statistic.update(value, start()), method)

    kept = {name: first_value(statistic) for name, statistic in setup.statistics.items()}
    return Run(states, clock, jnp.int32(RUNNING), jnp.int32(-1), kept)


def step(setup: Setup, run: Run, drawn: Words | None = None) -> tuple[Run, Pull, Observation]:
    """Stop, or pull and update. `drawn` gives the bandit's random words, if drawn already."""
    if setup.shares_noise:  # With the bandit's own arrays, what both need is computed once.
        told = setup.problem.replace(rewards=setup.bandit.rewards, costs=setup.bandit.costs)
        setup = setup.replace(problem=told)
    policy, problem, clock = setup.policy, setup.problem, run.clock

    proposal = propose(policy, problem, run.states.policy, clock)
    pull, after = proposal.pull, clock.after(proposal.pull)
    # Capping the steps too ends a policy that never pulls.
    n_pulls = pull.times.sum(dtype=jnp.int32)
    over = (n_pulls > setup.max_samples - clock.samples) | (clock.step >= setup.max_samples)
    status = jnp.where(
        over & (proposal.status == RUNNING), np.int32(Status.SAMPLE_CAP), proposal.status
    )
    running = run.status == RUNNING
    status = jnp.where(running, status, run.status)
    moves = status == RUNNING

    drawn = drawn or partial(words, problem.key, clock.step)
    bandit_state, observation = sample(setup, run.states.bandit, pull, drawn)
    observation = jax.tree.map(lambda x: jnp.where(pull.mask & moves, x, 0), observation)
    if not setup.bandit.separable:
        finite = jnp.isfinite(sum(map(abs, jax.tree.leaves(observation)))).all()
        status = jnp.where(finite, status, np.int32(Fault.REWARD))
    # XLA updates in place only what waits for the decision. A mask of all arms stays as it is,
    # so that counts of it are shared.
    if pull.arms is not None:
        pull = pull._replace(mask=pull.mask & moves)

    policy_state = absorb(policy, problem, run.states.policy, after, pull, observation)
    record = _step_record(setup, policy_state, after, pull, observation)
    kept = {name: each.update(run.kept[name], record) for name, each in setup.statistics.items()}
    run = Run(
        States(policy_state, cast_like(run.states.bandit, bandit_state)),
        choose(moves, after, clock._replace(step=after.step)),
        status,
        jnp.where(running & proposal.stops, proposal.arm, run.leader),
        choose(moves, cast_like(run.kept, kept), run.kept),
    )
    return run, pull, record.observation


def note_leader(setup: Setup, run: Run, steps: int = 1) -> tuple[Run, Array]:
    """Note the policy's leader if the cap may come within these steps, and say whether it may.

    Every driver calls it before such a step, since the state is lost once the run has ended.
    """
    policy, problem, state, clock = setup.policy, setup.problem, run.states.policy, run.clock
    pull = jax.eval_shape(select, policy, problem, state, clock)
    room = setup.max_samples - jnp.maximum(clock.samples, clock.step)
    near = (run.status == RUNNING) & ((room < steps * pull.mask.size) | (pull.counts is not None))
    leader = where_needed(
        near, lambda: recommend(policy, problem, state, clock), lambda: run.leader
    )
    return run.replace(leader=leader), near


def step_alone(setup: Setup, run: Run) -> tuple[Run, Pull, Observation]:
    """The step of a run that is not in a block of steps with others."""
    return step(setup, note_leader(setup, run)[0])


def sample(
    setup: Setup, state: PyTree, pull: Pull, drawn: Words
) -> tuple[PyTree, Observation | Totals]:
    """The bandit's next state, and its answers in the policy's units, lined up with `pull`."""
    bandit = setup.bandit
    if bandit.separable and isinstance(bandit, SeparableBandit):
        slots = ArmSlots(setup.problem.arms if pull.arms is None else pull.arms)
        pulled, their_state = pull.take((bandit, state))
        if pull.counts is not None:
            totals = pulled.sample_totals(
                pull.round, jnp.maximum(pull.counts, 1), Rng(drawn, slots)
            )
            return state, totals._replace(mean=bandit.units.sign * totals.mean)
        their_state, observation = pulled.sample_arms(their_state, pull.round, Rng(drawn, slots))
        state = pull.put(state, their_state)
    elif pull.counts is not None:
        raise TypeError(NO_TOTALS)
    else:
        answer = bandit.sample(state, pull.round, Rng(drawn, Slots(Stream.SAMPLE)))
        state, observation = _checked_answer(setup, answer)
        if (arms := pull.arms) is not None:
            observation = jax.tree.map(lambda x: indexing.take(x, arms), observation)
    return state, Observation(-observation.reward) if bandit.minimize else observation


def _checked_answer(setup: Setup, answer: object) -> tuple[PyTree, Observation]:
    method, n_arms = f"{type(setup.bandit).__name__}.sample", setup.problem.n_arms
    if not isinstance(answer, tuple) or isinstance(answer, Observation) or len(answer) != 2:
        raise TypeError(f"{method} must give a pair: the next state, and a reward for every arm")
    state, rewards = answer
    reward, cost = rewards if isinstance(rewards, Observation) else (rewards, None)
    if (cost is None) != (setup.problem.costs is None):
        raise TypeError(
            f"for a ratio, {method} must give jb.Observation(reward, cost), and the bandit's "
            "`costs` must be a noise model; for a mean, neither"
        )
    observation = Observation(
        jnp.asarray(reward, float), cost if cost is None else jnp.asarray(cost, float)
    )
    for values in jax.tree.leaves(observation):
        if values.shape != (n_arms,):
            raise TypeError(
                f"{method} must give a reward for each of the {n_arms} arms; "
                f"got shape {values.shape}"
            )
    return state, observation


def _step_record(
    setup: Setup, state: PyTree, clock: Clock, pull: Pull, answer: Observation | Totals
) -> Step:
    problem = setup.problem.drawing_from(Stream.STATISTIC)
    return Step(setup.policy, setup.bandit, problem, state, clock, pull, as_observation(answer))
