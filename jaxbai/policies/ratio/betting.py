"""The recommended policy for ratios and for bounded rewards."""

from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxbai.core.policy import Policy, Report
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import where_needed
from jaxbai.numerics.tree import Tree, field
from jaxbai.policies.ratio.bounded_bet import BoundedBet
from jaxbai.policies.ratio.gaussian_bet import GaussianBet
from jaxbai.policies.ratio.record import Record, least_cost
from jaxbai.policies.ratio.wealth import CELLS

# The share of pulls spent on random arms. They let a wrongly beaten best arm come back.
_EXPLORATION = 1 / 64
_EVERY_LEADER, _NO_LEADER = -1, -2


class PairTests(Tree):
    """The last test of each arm against a leader.

    Attributes:
        beaten_under: The leaders under which the arm is beaten: every one, none, or, after a
            test with epsilon, only the one that beat it.
        evidence: The log-wealth, or only a ceiling on it if the test failed.
        weakest: The cell of ratios with the least evidence, when all were last tried.
    """

    beaten_under: Array = field(per_arm=True)
    evidence: Array = field(per_arm=True)
    weakest: Array = field(per_arm=True)


class State(NamedTuple):
    record: Record
    tests: PairTests


class Betting(Policy):
    """Test the leader against its closest unbeaten rival, until it has beaten them all; proven.

    A test bets on both arms' pulls, and passes when the wealth is above (K−1)/δ whatever ratio the
    two might share. It holds for dependent reward and cost, and needs no gaps or variances. Each
    round pulls one of the pair, the noisier one more often.

    Example:
        >>> bandit = jb.Ratio(jb.Bernoulli([0.7, 0.9]), jb.Bernoulli([0.1, 0.6]))
        >>> bool(jb.run(jb.Betting(), bandit).correct.mean() >= 0.99)
        True
    """

    goals: ClassVar[tuple[str, ...]] = ("mean", "ratio")
    honours_epsilon: ClassVar[bool] = True

    def check(self, problem: Problem) -> None:
        super().check(problem)
        rewards, costs = problem.rewards, problem.costs
        if costs is None and not rewards.bounded:
            raise ValueError("Betting needs bounded rewards; for Gaussians use jb.PacedElimination")
        if costs is not None and not (
            (rewards.bounded and costs.bounded) or (rewards.gaussian and costs.gaussian)
        ):
            raise ValueError(
                "Betting needs rewards and costs that are both bounded or both Gaussian"
            )

    def init(self, problem: Problem) -> State:
        zeros = jnp.zeros(problem.n_arms, jnp.int32)
        tests = PairTests(zeros + _NO_LEADER, zeros.astype(float), zeros + CELLS // 2)
        return State(Record.empty(problem), tests)

    def select(self, problem: Problem, state: State, clock: Clock, u: Array) -> Pull:
        leader, rival, _ = _leader_and_rival(problem, state)
        of_leader, of_rival = (state.record.variance[arm] for arm in (leader, rival))
        # Splitting by variance is what the best allocation of pulls does.
        arm = jnp.where((1 - u) * (of_leader + of_rival) < of_leader, leader, rival)
        anyone = (u / _EXPLORATION * problem.n_arms).astype(jnp.int32)
        arm = jnp.where(anyone < problem.n_arms, anyone, arm)
        return Pull.of(clock.round + 1, jnp.where(clock.step < problem.n_arms, clock.step, arm))

    def update(
        self, problem: Problem, state: State, clock: Clock, pull: Pull, observation: Observation
    ) -> State:
        leader, rival, unbeaten = _leader_and_rival(problem, state)
        record = state.record.after(problem, pull, observation)

        # Testing every other step halves the work, for about 1% more pulls.
        due = unbeaten & (clock.step > problem.n_arms) & (clock.step & 1 == 0)
        tested = Pull(clock.round, due[None], rival[None])
        last = tested.take(state.tests)

        def test() -> PairTests:
            # Tests take turns: a plain one beats the rival for good, and one with epsilon sooner.
            with_epsilon = (clock.step & 2 > 0) & (problem.epsilon > 0)
            bet = _bet(problem, record, leader, rival, jnp.where(with_epsilon, problem.epsilon, 0))
            # The cell that failed last time usually fails again, and the rest then need no trying.
            at_most = bet.floors(last.weakest + jnp.arange(2))[0]
            evidence, weakest = where_needed(
                due & (at_most > _threshold(problem)),
                lambda: _weakest_cell(bet),
                lambda: (at_most, last.weakest[0]),
            )
            leaders = jnp.where(with_epsilon, leader, _EVERY_LEADER)
            leaders = jnp.where(evidence > _threshold(problem), leaders, _NO_LEADER)
            return PairTests(leaders[None], evidence[None], weakest[None])

        return State(record, tested.put(state.tests, where_needed(due, test, lambda: last)))

    def decide(self, problem: Problem, state: State, clock: Clock) -> tuple[Array, Array]:
        leader, _, unbeaten = _leader_and_rival(problem, state)
        return ~unbeaten, leader

    def expect(self, problem: Problem, state: State, clock: Clock, pull: Pull) -> State:
        pulled = pull.take(state.record)
        sharper = pulled.variance * (pulled.count + 1) / (pulled.count + 2)
        expected = pulled.replace(count=pulled.count + 1, variance=sharper)
        return state._replace(record=pull.put(state.record, expected))

    def report(self, problem: Problem, state: State, clock: Clock, pull: Pull) -> Report:
        leader, rival, unbeaten = _leader_and_rival(problem, state)
        threshold = _threshold(problem)
        against_rival, _ = _weakest_cell(
            _bet(problem, state.record, leader, rival, problem.epsilon)
        )
        least_passed = jnp.where(problem.arms == leader, jnp.inf, state.tests.evidence).min()
        # Evidence passes the threshold only in a test, and the rival's may not be due yet.
        statistic = jnp.where(unbeaten, jnp.minimum(against_rival, threshold), least_passed)
        return Report(state.record.estimates(problem), statistic, threshold)


def _threshold(problem: Problem) -> Array:
    level = np.log(problem.n_arms - 1) - problem.log_delta
    if problem.rewards.bounded:
        return level
    # On Gaussians the tests with and without epsilon are different bets, which share δ.
    return level + jnp.where(problem.epsilon > 0, np.log(2), 0)


def _leader_and_rival(problem: Problem, state: State) -> tuple[Array, Array, Array]:
    """The leader, its closest unbeaten rival, and whether there is one."""
    leader = problem.argmax(state.record.ratio)
    under = state.tests.beaten_under
    unbeaten = (problem.arms != leader) & (under != _EVERY_LEADER) & (under != leader)
    closeness = jnp.where(unbeaten, -state.record.distances(leader), -jnp.inf)
    return leader, problem.argmax(closeness), closeness.max() > -jnp.inf


def _bet(
    problem: Problem, record: Record, leader: Array, rival: Array, epsilon: Array
) -> BoundedBet | GaussianBet:
    pair = record.sums_of(leader), record.sums_of(rival), record.in_own_units(epsilon)
    if problem.rewards.bounded:
        return BoundedBet(*pair, least_cost(problem))
    return GaussianBet(*pair, record.sigmas(problem, leader), record.sigmas(problem, rival))


def _weakest_cell(bet: BoundedBet | GaussianBet) -> tuple[Array, Array]:
    """A floor on the pair's log-wealth at every ratio, and the cell that it comes from."""
    points = jnp.arange(bet.cells.start, bet.cells.stop + 1, dtype=jnp.int32)
    floors = bet.floors(points)
    return floors.min(), jnp.where(floors == floors.min(), points[:-1], points[0]).max()
