"""The recommended policy for ratios and for bounded rewards."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np

from jaxbai.core.noise import Bounded
from jaxbai.core.policy import Policy, Report
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import where_needed
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import Tree, field
from jaxbai.policies.ratio import wealth
from jaxbai.policies.ratio.units import in_user_units, ratio_of, scaled
from jaxbai.policies.ratio.wealth import Sums

# The share of pulls spent on random arms. They let a wrongly beaten best arm come back.
_EXPLORATION = 1 / 64
_ANYONE = -1


class Record(Tree):
    """An arm's pulls.

    Attributes:
        share, variance: Its estimated reward/(reward + cost), and that estimate's variance. Both
            count one imagined pull, and only guide the sampling.
    """

    sums: Sums = field(per_arm=True)
    count: Array = field(per_arm=True)
    share: Array = field(per_arm=True)
    variance: Array = field(per_arm=True)


class PairTests(Tree):
    """The last test of each arm against a leader.

    Attributes:
        evidence: Unless the run is watched, a failed test may give only a ceiling on it.
        tested_against: That leader, if the test allowed epsilon and so holds only while it leads.
        weakest: The cell of shares with the least evidence, when all were last tried.
    """

    evidence: Array = field(per_arm=True)
    tested_against: Array = field(per_arm=True)
    weakest: Array = field(per_arm=True)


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
        bounded = isinstance(problem.rewards, Bounded)
        if problem.costs is None and not bounded:
            raise ValueError("Betting needs bounded rewards; for Gaussians use jb.PacedElimination")
        if problem.costs is not None and bounded != isinstance(problem.costs, Bounded):
            raise ValueError(
                "Betting needs rewards and costs that are both bounded or both Gaussian"
            )

    def init(self, problem: Problem) -> tuple[Record, PairTests]:
        arms = problem.n_arms
        record = _record(problem, Sums(*[Sum.zeros(arms)] * 5), jnp.zeros(arms, jnp.int32))
        cells = jnp.full(arms, wealth.MIDDLE_CELL, jnp.int32)
        return record, PairTests(jnp.zeros(arms), jnp.full(arms, _ANYONE, jnp.int32), cells)

    def select(
        self, problem: Problem, state: tuple[Record, PairTests], clock: Clock, u: Array
    ) -> Pull:
        leader, rival, _ = _contest(problem, *state)
        of_leader, of_rival = (state[0].variance[arm] for arm in (leader, rival))
        # Splitting by variance is what the best allocation of pulls does.
        arm = jnp.where((1 - u) * (of_leader + of_rival) < of_leader, leader, rival)
        anyone = (u / _EXPLORATION * problem.n_arms).astype(jnp.int32)
        arm = jnp.where(anyone < problem.n_arms, anyone, arm)
        return Pull.of(clock.round + 1, jnp.where(clock.step < problem.n_arms, clock.step, arm))

    def update(
        self,
        problem: Problem,
        state: tuple[Record, PairTests],
        clock: Clock,
        pull: Pull,
        observation: Observation,
    ) -> tuple[Record, PairTests]:
        record, tests = state
        leader, rival, unbeaten = _contest(problem, record, tests)
        pulled = pull.take(record)
        r, c = _on_unit_scale(problem, observation)
        sums = Sums(*map(Sum.add, pulled.sums, (r, c, r * r, r * c, c * c)))
        record = pull.put(record, _record(problem, sums, pulled.count + 1))

        # Testing every other step halves the work, for about 1% more pulls.
        due = unbeaten & (clock.step > problem.n_arms) & (clock.step & 1 == 0)
        tested = Pull(clock.round, due[None], rival[None])
        last = tested.take(tests)

        def test() -> PairTests:
            # Tests take turns: a plain one beats the rival for good, and one with epsilon sooner.
            lenient = (clock.step & 2 > 0) & (problem.epsilon > 0)
            ahead, behind = (Sums(*(s.value[arm] for s in record.sums)) for arm in (leader, rival))
            epsilon = jnp.where(lenient, problem.epsilon, 0)
            evidence, weakest = _test(problem, ahead, behind, epsilon, last.weakest[0], due)
            tested_against = jnp.where(lenient, leader, _ANYONE)
            return PairTests(evidence[None], tested_against[None], weakest[None])

        return record, tested.put(tests, where_needed(due, test, lambda: last))

    def decide(
        self, problem: Problem, state: tuple[Record, PairTests], clock: Clock
    ) -> tuple[Array, Array]:
        leader, _, unbeaten = _contest(problem, *state)
        return ~unbeaten, leader

    def expect(
        self, problem: Problem, state: tuple[Record, PairTests], clock: Clock, pull: Pull
    ) -> tuple[Record, PairTests]:
        record, tests = state
        pulled = pull.take(record)
        sharper = pulled.variance * (pulled.count + 1) / (pulled.count + 2)
        return pull.put(record, pulled.replace(count=pulled.count + 1, variance=sharper)), tests

    def report(
        self, problem: Problem, state: tuple[Record, PairTests], clock: Clock, pull: Pull
    ) -> Report:
        record, tests = state
        leader, _, _ = _contest(problem, record, tests)
        ratio = jnp.where(
            record.count > 0, ratio_of(record.sums.r.value, record.sums.c.value), jnp.nan
        )
        estimate = _in_user_units(problem, ratio) + (
            problem.rewards.low if problem.costs is None else 0
        )
        evidence = jnp.where(problem.arms == leader, jnp.inf, _standing(tests, leader))
        return Report(estimate, evidence.min(), _threshold(problem))


def _on_unit_scale(problem: Problem, observation: Observation) -> Observation:
    """Without costs, rewards can be shifted too, and every pull costs 1."""
    if problem.costs is not None:
        return scaled(problem, observation)
    reward = problem.rewards.to_unit(observation.reward)
    return Observation(reward, jnp.ones_like(reward))


def _in_user_units(problem: Problem, ratio: Array) -> Array:
    return ratio * problem.rewards.span if problem.costs is None else in_user_units(problem, ratio)


def _record(problem: Problem, sums: Sums, count: Array) -> Record:
    values = Sums(*(total.value for total in sums))
    size = (
        jnp.maximum(values.r, 0) + jnp.maximum(values.c, 0) + (1.5 if problem.costs is None else 1)
    )
    share = (jnp.maximum(values.r, 0) + 0.5) / size
    return Record(sums, count, share, (values.of_y(share)[1] + 1) / size**2)


def _threshold(problem: Problem) -> Array:
    level = np.log(problem.n_arms - 1) - problem.log_delta
    if isinstance(problem.rewards, Bounded):
        return level
    # On Gaussians the tests with and without epsilon are different bets, which share δ.
    return level + jnp.where(problem.epsilon > 0, np.log(2), 0)


def _standing(tests: PairTests, leader: Array) -> Array:
    """The evidence against each arm that holds under this leader."""
    holds = (tests.tested_against == _ANYONE) | (tests.tested_against == leader)
    return jnp.where(holds, tests.evidence, 0)


def _contest(problem: Problem, record: Record, tests: PairTests) -> tuple[Array, Array, Array]:
    """The leader, its closest unbeaten rival, and whether there is one."""
    leader = problem.argmax(record.share)
    # The constant sends a tie to the arm that is known least well.
    distance = ((record.share[leader] - record.share) ** 2 + 1e-14) / (
        record.variance[leader] + record.variance
    )
    unbeaten = (problem.arms != leader) & (_standing(tests, leader) <= _threshold(problem))
    closeness = jnp.where(unbeaten, -distance, -jnp.inf)
    return leader, problem.argmax(closeness), closeness.max() > -jnp.inf


def _test(
    problem: Problem, leader: Sums, rival: Sums, epsilon: Array, weakest: Array, due: Array
) -> tuple[Array, Array]:
    """The evidence against the rival, and the cell that it comes from.

    The cell that failed last time usually fails again, and the others then need no trying.
    """
    least_cost = None
    if isinstance(problem.rewards, Bounded):
        least_cost = 1.0 if problem.costs is None else problem.costs.low / problem.costs.high
    bet = leader, rival, epsilon / _in_user_units(problem, 1.0), least_cost
    if problem.watched:
        return wealth.evidence(*bet)
    at_most = wealth.evidence_in_cell(*bet, weakest)
    promising = due & (at_most > _threshold(problem))
    return where_needed(
        promising, lambda: wealth.evidence(*bet), lambda: (at_most, weakest), seldom=True
    )
