"""One smoothed run of an elimination policy, taken in strides of one or more steps."""

from typing import NamedTuple

import jax.numpy as jnp

from jaxbai.bandits import Gaussian
from jaxbai.core.noise import GaussianNoise
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull
from jaxbai.core.run import Setup
from jaxbai.core.state import cast_like, with_stable_types
from jaxbai.numerics.arrays import Array, PyTree
from jaxbai.policies import Elimination
from jaxbai.policies.gaussian.whitening import innovation
from jaxbai.tuning.scope import is_built_in
from jaxbai.tuning.whole_numbers import at_real_numbers, at_survival, runner_up


class Path(NamedTuple):
    """One path's progress.

    Attributes:
        clock: Its step is a whole number, and its round and pulls are real.
        zero_reward_statistics: The statistics if every reward were 0. Their margin is the
            threshold itself.
        worst: Each arm's highest margin so far, as a share of the threshold.
    """

    clock: Clock
    statistics: PyTree
    zero_reward_statistics: PyTree
    worst: Array
    cost: Array


class BuiltInMethods(NamedTuple):
    """A built-in policy's formulas, which take real numbers and can ignore which arms are out."""

    policy: Elimination

    def interval(self, problem: Problem, clock: Clock, n_active: Array) -> Array | float:
        return self.policy.interval(problem, clock, n_active)

    def absorb(
        self, problem: Problem, old: PyTree, clock: Clock, pull: Pull, reward: Array, repeats: Array
    ) -> PyTree:
        return self.policy.absorb(problem, old, clock, Observation(reward), repeats)

    def margin(self, problem: Problem, statistics: PyTree, survival: Array, clock: Clock) -> Array:
        return self.policy.margin(problem, statistics, jnp.ones(problem.n_arms, bool), clock)


class OwnMethods(BuiltInMethods):
    """A user's formulas, which get the int32 counts and the masks that a run gives them."""

    def interval(self, problem: Problem, clock: Clock, n_active: Array) -> Array:
        def whole(round: Array, samples: Array, n_active: Array) -> Array:
            counts = Clock(clock.step, round, samples), jnp.minimum(n_active, problem.n_arms)
            return jnp.asarray(self.policy.interval(problem, *counts), float)

        return at_real_numbers(whole, clock.round, clock.samples, n_active)

    def absorb(
        self, problem: Problem, old: PyTree, clock: Clock, pull: Pull, reward: Array, repeats: Array
    ) -> PyTree:
        def whole(round: Array, samples: Array) -> PyTree:
            observation = Observation(jnp.where(pull.mask, reward, 0))
            counts = Clock(clock.step, round, samples)
            return self.policy.absorb(problem, old, counts, observation, repeats)

        return pull.put(old, at_real_numbers(whole, clock.round, clock.samples))

    def margin(self, problem: Problem, statistics: PyTree, survival: Array, clock: Clock) -> Array:
        def whole(round: Array, samples: Array) -> Array:
            counts = Clock(clock.step, round, samples)
            return at_survival(
                lambda active: self.policy.margin(problem, statistics, active, counts), survival
            )

        return at_real_numbers(whole, clock.round, clock.samples)


def begin(setup: Setup) -> Path:
    policy, problem = _methods(setup).policy, _independent(setup.problem)
    zeros = Observation(jnp.zeros(problem.n_arms))
    empty = with_stable_types(
        policy.start(problem),
        lambda statistics: policy.absorb(problem, statistics, Clock.start(), zeros, 1),
        f"{type(policy).__name__}.absorb",
    )
    wait = jnp.asarray(policy.first_wait, float)
    clock = Clock(jnp.int32(0), wait, jnp.zeros(()))
    return Path(clock, empty, empty, jnp.full(problem.n_arms, -1.0), wait)


def take_stride(setup: Setup, path: Path, length: Array, draw: Array, temperature: Array) -> Path:
    """The path after `length` steps, for which `draw` has one standard normal number an arm."""
    methods, problem, bandit = _methods(setup), setup.problem, setup.bandit
    assert isinstance(bandit, Gaussian)
    step, round, samples = path.clock
    before = survival(path.worst, temperature)
    n_active = jnp.maximum(before.sum(), 2)
    last_round = jnp.where(step > 0, round, 0)
    interval = methods.interval(problem, Clock(step, last_round, samples), n_active)
    interval = jnp.where(interval >= 1, interval, 1.0)
    clock = Clock(step + length, round + length * interval, samples + length * n_active)
    middle = clock._replace(round=round + (length + 1) / 2 * interval)

    # Whitened, a correlated pull is exactly an independent one that is worth more or less.
    repeats = length
    if problem.rewards.correlated:
        previous = jnp.where(step > 0, middle.round - interval, 0)
        repeats *= innovation(problem.rewards, previous, middle.round)[1]
    reward = bandit.units.sign * bandit.reward(middle.round, draw / jnp.sqrt(repeats))
    pull, independent = Pull(middle.round, before > 0), _independent(problem)
    statistics, zero_reward_statistics = (
        cast_like(old, methods.absorb(independent, old, middle, pull, rewards, repeats))
        for old, rewards in ((path.statistics, reward), (path.zero_reward_statistics, 0 * reward))
    )

    margin = methods.margin(problem, statistics, before, clock)
    threshold = methods.margin(problem.replace(epsilon=0.0), zero_reward_statistics, before, clock)
    worst = jnp.maximum(path.worst, _share(margin, abs(threshold), pull.mask, methods))

    def step_cost(survival: Array) -> Array:
        going = runner_up(survival)
        return going * interval + problem.sample_cost * jnp.minimum(survival, going).sum()

    # Arms are taken to fade evenly over the steps of a stride.
    after = survival(worst, temperature)
    cost = (length + 1) / 2 * step_cost(before) + (length - 1) / 2 * step_cost(after)
    return Path(clock, statistics, zero_reward_statistics, worst, path.cost + cost)


def survival(worst: Array, temperature: Array) -> Array:
    """A smooth step that reaches 0 and 1, so that a path can end exactly."""
    x = jnp.clip(worst / temperature, -1, 1)
    return (1 - x) ** 2 * (2 + x) / 4


def _share(margin: Array, threshold: Array, active: Array, methods: BuiltInMethods) -> Array:
    """The margin over its threshold. A user's may be 0, infinite or NaN, as in a run."""
    if not isinstance(methods, OwnMethods):
        return margin / threshold
    finite = active & jnp.isfinite(margin)
    known = jnp.where(finite, margin, 0)
    # A threshold that is estimated from the rewards is 0 without them. The leader's margin is near.
    stand_in = jnp.maximum(-known.min(), 1e-15)
    threshold = jnp.where((threshold > 0) & (threshold < jnp.inf), threshold, stand_in)
    return jnp.where(finite, known / threshold, jnp.where(margin > 0, 1, -1))


def _methods(setup: Setup) -> BuiltInMethods:
    assert isinstance(setup.policy, Elimination)
    return (BuiltInMethods if is_built_in(type(setup.policy)) else OwnMethods)(setup.policy)


def _independent(problem: Problem) -> Problem:
    noise = problem.rewards
    if not noise.correlated:
        return problem
    return problem.replace(rewards=GaussianNoise(noise.sigma, noise.decay, noise.floor))
