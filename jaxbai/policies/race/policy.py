"""The recommended policy for choosing among one's own models or designs."""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxbai.core.checks import require
from jaxbai.core.policy import Policy, Report, require_zero
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull, Totals
from jaxbai.numerics.arrays import Array, Hyperparameter, PyTree, is_traced
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import Tree, field
from jaxbai.policies.race.boundaries import Contrast, pair_contrast, radius
from jaxbai.policies.race.evidence import (
    BoundedBet,
    Comparison,
    SumTest,
    SymmetricBet,
    average_of_others,
)

MAX_PAIRED_ARMS = 2000  # where the state holds a sum for each pair
INTERVALS_SHARE = 0.02  # of δ
_LEAST_DELTA = 1e-30  # Wealth must reach 1/δ in float32.
_REFERENCE_WIDTH = 0.5  # standard errors behind the runner-up, at which an arm's weight reaches 0


class Scores(Tree):
    """Each arm's total over the steps in which it was active, and the weight of those steps."""

    total: Sum = field(per_arm=True)
    weight: Array = field(per_arm=True)


class RaceState(Tree):
    """`pairs` is a `Contrast` of each arm with each other, or None without pair tests."""

    active: Array = field(per_arm=True)
    scores: Scores = field()
    evidence: BoundedBet | SymmetricBet | SumTest = field()
    pairs: PyTree = field()
    within_epsilon: Array = field()


class Race(Policy):
    """Measure every active arm on the same task, and drop those that fall behind; proven.

    Whatever the arms share in a step, such as a task's difficulty or a day's traffic, cancels. It
    takes `Bounded` rewards and Gaussian noise of known or unknown variance. On a finite benchmark
    it never costs more than evaluating everything.

    Args:
        batch: The pulls a step, which are split evenly among the active arms and tested on their
            totals. By default a step is one pull of each.

    Example:
        >>> result = jb.run(jb.Race(), jb.Bernoulli([0.2, 0.6, 0.3]), delta=0.05)
        >>> bool(result.correct.mean() >= 0.95)
        True
    """

    honours_epsilon: ClassVar[bool] = True
    paired: ClassVar[bool] = True

    batch: Hyperparameter = field(default=None, rounds=True, tunable=True, minimum=2)
    pair_tests: bool = field(default=False, static=True)  # `prepare` turns them on where needed

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'' if self.batch is None else f'batch={self.batch}'})"

    def check(self, problem: Problem) -> None:
        super().check(problem)
        require_zero(self, problem, "decay", "floor", "correlation")
        noise, n_arms = problem.rewards, problem.n_arms
        require(
            noise.bounded or noise.gaussian,
            "Race needs a noise model: jb.Bounded(low, high), jb.GaussianNoise(sigma), or "
            "jb.GaussianNoise() for an unknown variance, in `rewards` or with assume=",
        )
        require(problem.delta >= _LEAST_DELTA, f"Race needs a delta of {_LEAST_DELTA:g} or more")
        require(
            n_arms <= MAX_PAIRED_ARMS or not self.prepare(problem).pair_tests,
            f"with epsilon or batches, Race takes at most {MAX_PAIRED_ARMS:,} arms; got {n_arms:,}",
        )
        if self.batch is not None:
            require(self.batch >= n_arms, "batch must give every arm a pull", self.batch)
            require(
                problem.n_tasks is None, "a list of tasks is run one at a time: leave out batch"
            )
            require(noise.has_sigma, "totals need jb.Bounded(low, high), or a known sigma")

    def prepare(self, problem: Problem) -> Self:
        has_epsilon = is_traced(problem.epsilon) or bool(np.any(problem.epsilon > 0))
        return self.replace(pair_tests=has_epsilon or self.batch is not None)

    def init(self, problem: Problem) -> RaceState:
        noise, n_arms = problem.rewards, problem.n_arms
        test: type[BoundedBet | SymmetricBet | SumTest] = SumTest
        if self.batch is None and noise.bounded:
            test = BoundedBet
        elif not noise.has_sigma:
            test = SymmetricBet
        # With one pull a step, a pair's other two sums follow from the scores.
        zeros = Sum.zeros(n_arms, n_arms)
        pairs = [None, zeros, None] if self.batch is None else [zeros] * 3
        scores = Scores(Sum.zeros(n_arms), jnp.zeros(n_arms))
        everyone, undecided = jnp.ones(n_arms, bool), jnp.bool_(False)
        return RaceState(
            everyone, scores, test.start(n_arms), pairs if self.pair_tests else None, undecided
        )

    def select(self, problem: Problem, state: RaceState, clock: Clock, u: Array) -> Pull:
        if self.batch is None:
            return Pull(clock.round + 1, state.active)
        each, spare = jnp.divmod(self.batch, state.active.sum(dtype=jnp.int32))
        earlier = (state.active & (problem.arms < problem.arms[:, None])).sum(1, dtype=jnp.int32)
        return Pull(clock.round + 1, state.active, counts=each + (earlier < spare))

    def update(
        self,
        problem: Problem,
        state: RaceState,
        clock: Clock,
        pull: Pull,
        observation: Observation | Totals,
    ) -> RaceState:
        active, scores = state.active, state.scores
        totals, count = _matched_totals(problem, active, pull, observation)
        lead, seen = _leads(state), jnp.where(active, scores.weight, 0).max()
        weights = _reference_weights(state, lead) * (totals.count > 0)
        step = Comparison(totals, weights, average_of_others(weights, lead) - lead, count, seen)

        revised = Scores(scores.total.add(count * totals.mean), scores.weight + count)
        scores, evidence = Pull(pull.round, active).put(
            (scores, state.evidence), (revised, state.evidence.after(problem, step, clock))
        )
        state = state.replace(scores=scores, evidence=evidence)
        lead, trusted = _leads(state), evidence.trusted(seen + count)
        log_alpha = problem.log_delta + jnp.log(1 - INTERVALS_SHARE - pairs_share(problem))
        dropped = evidence.rejects(problem, log_alpha) & trusted
        if problem.n_tasks is not None and problem.rewards.bounded:
            dropped |= -lead > problem.n_tasks - clock.step + 1e-3  # It cannot catch up.
        state = state.replace(active=active & ~(dropped & (lead < 0)))
        if state.pairs is None:
            return state
        state = state.replace(pairs=_pairs_after(problem, state.pairs, totals, clock))
        within_epsilon = _within_epsilon(problem, state, self.recommend(problem, state, clock))
        if self.batch is None:  # A run must not depend on which other instances it is run with.
            within_epsilon &= problem.epsilon > 0
        return state.replace(within_epsilon=within_epsilon & (trusted | ~state.active).all())

    def decide(self, problem: Problem, state: RaceState, clock: Clock) -> tuple[Array, Array]:
        done = (state.active.sum(dtype=jnp.int32) == 1) | state.within_epsilon
        if problem.n_tasks is not None:
            done |= clock.step >= problem.n_tasks
        return done, problem.pick(state.active & (_leads(state) == 0))

    def plausible(self, state: RaceState) -> Array:
        """Which arms have not been ruled out as the best."""
        return state.active

    def report(self, problem: Problem, state: RaceState, clock: Clock, pull: Pull) -> Report:
        """The statistic counts the rivals that are settled."""
        estimate = problem.rewards.from_unit(state.scores.total.value / state.scores.weight)
        done, _ = self.decide(problem, state, clock)
        settled = jnp.where(done, problem.n_arms - 1, (~state.active).sum())
        return Report(estimate, settled, problem.n_arms - 1.5)


def pairs_share(problem: Problem) -> Array:
    """The share of δ that certifies epsilon. With more, a small epsilon would be dear."""
    return 0.04 + 0.09 * (problem.epsilon > 0)


def _matched_totals(
    problem: Problem, active: Array, pull: Pull, observation: Observation | Totals
) -> tuple[Totals, Array]:
    """The active arms' answers on the tests' scale, and the pulls that each can match."""
    noise = problem.rewards
    if isinstance(observation, Totals):
        totals = observation.rescaled(noise)
        present = active & (totals.count > 0)
        count = jnp.where(present, totals.count, totals.count.max()).min() * present.any()
        # An absent arm is taken to be average, so that its score keeps its place.
        average = (present * totals.mean).sum() / jnp.maximum(present.sum(), 1)
        mean = jnp.where(present, totals.mean, average)
        return Totals(totals.count * present, mean, totals.variance), count.astype(float)
    # A step that lacks an arm is a tie on a benchmark, and otherwise counts for nothing.
    whole = ~(active & ~pull.mask).any()
    count = (whole | (problem.n_tasks is not None)).astype(float)
    mean = jnp.where(active & whole, noise.to_unit(observation.reward), 0)
    return Totals(active * count, mean, jnp.zeros_like(mean)), count


def _leads(state: RaceState) -> Array:
    """Each active arm's total less the best one's, and 0 for the others."""
    total = state.scores.total
    relative = total.less(jnp.where(state.active, total.rounded, -jnp.inf).max())
    return jnp.where(state.active, relative - jnp.where(state.active, relative, -jnp.inf).max(), 0)


def _reference_weights(state: RaceState, lead: Array) -> Array:
    """1 for the runner-up, more for the leader, and less for the arms behind."""
    active = state.active
    shared_lead = (active & (lead == 0)).sum(dtype=jnp.int32) > 1
    runner_up = jnp.where(shared_lead, 0, jnp.where(active & (lead < 0), lead, -jnp.inf).max())
    width = _REFERENCE_WIDTH * jnp.sqrt(jnp.where(active, state.evidence.variation, jnp.inf).min())
    return jnp.where(active, jnp.clip(1 + (lead - runner_up) / (width + 1e-30), 0, 6) ** 2, 0)


def _pairs_after(problem: Problem, pairs: PyTree, totals: Totals, clock: Clock) -> PyTree:
    rows, columns = np.s_[:, None], np.s_[None, :]
    first, second = (jax.tree.map(lambda x, axes=axes: x[axes], totals) for axes in (rows, columns))
    terms = pair_contrast(problem, first, second, (rows, columns), clock.step)
    return [total and total.add(term) for total, term in zip(pairs, terms, strict=True)]


def _within_epsilon(problem: Problem, state: RaceState, leader: Array) -> Array:
    """Whether each active rival is certified to be at most epsilon above the leader."""
    is_leader = problem.arms == leader
    from_scores = (-_leads(state), None, state.scores.weight)
    contrast = Contrast._make(
        jnp.where(is_leader[:, None], total.value, 0).sum(0) if total else derived
        for total, derived in zip(state.pairs, from_scores, strict=True)
    )
    log_alpha = problem.log_delta + jnp.log(pairs_share(problem) / (problem.n_arms - 1))
    least = contrast.difference / jnp.maximum(contrast.weight, 1)
    least -= radius(problem, contrast, log_alpha)
    epsilon = problem.epsilon / (problem.rewards.span if problem.rewards.bounded else 1)
    return ((least > -epsilon) | is_leader | ~state.active).all()
