"""The expected cost as a differentiable function of settings and instance."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.bandits import Gaussian
from jaxbai.core import rng
from jaxbai.core.checks import deferred_conditions, require, require_whole
from jaxbai.core.fields import batch_shape
from jaxbai.core.job import DEFAULT_MAX_SAMPLES, make_job
from jaxbai.core.policy import Policy
from jaxbai.core.pull import Clock, Observation
from jaxbai.core.run import Setup
from jaxbai.numerics.arrays import Array, namespace
from jaxbai.numerics.random import normal
from jaxbai.numerics.tree import map_with_specs
from jaxbai.policies import WTCS, Elimination
from jaxbai.tuning.settings import require_surrogate

_CHUNK = 16  # strides between looks at whether every path has ended


def surrogate(
    policy: Policy,
    bandit: Gaussian,
    *,
    delta: Array = 0.01,
    epsilon: Array = 0.0,
    sample_cost: Array = 1.0,
    temperature: Array = 0.02,
    seeds: int = 1024,
    key: Any = 0,
) -> Array:
    """The mean cost over the batch, with real-valued settings and smoothed elimination.

    It is infinite where runs outlast 10⁷ steps, and NaN where traced input is invalid.

    Args:
        temperature: An arm fades out while its lead is within this share of its threshold.
        seeds: How many noise paths to average, shared among the instances.

    Example:
        >>> bandit = jb.Gaussian([2.0, 1.5, 1.0, 0.5, 0.0], sigma=10.0, decay=1.0)
        >>> cost = lambda wait: jb.tuning.surrogate(jb.PSWSE(2.5, wait), bandit)
        >>> bool(jax.grad(cost)(100.0) < 0)
        True
    """
    require_surrogate(policy, bandit)
    require_whole("seeds", np.asarray(seeds), 1)
    with deferred_conditions() as conditions:
        job = make_job(policy, bandit, delta, epsilon, sample_cost)
        require((temperature > 0) & (temperature < 1), "temperature must be in (0, 1)", temperature)
    if isinstance(job.setup.policy, WTCS):
        cost = jnp.mean(job.setup.policy.cost(job.setup.problem))
    else:
        instances = math.prod(job.shape)
        path = np.arange(instances * math.ceil(seeds / instances))
        setups = jax.tree.map(lambda x: x[path % instances], instances_first(job.setup, job.shape))
        cost = path_costs(setups, rng.key_words(key), path, temperature, 128).mean()
    return jnp.where(jnp.array(conditions, bool).all(), cost, jnp.nan)


def instances_first(setup: Setup, shape: tuple[int, ...]) -> Setup:
    """Each leaf as floats, with the batch flattened onto its first axis."""

    def flatten(spec: dict[str, Any], leaf: Array) -> Array:
        xp = namespace(leaf)
        core = np.shape(leaf)[len(batch_shape(spec, leaf)) :]
        return xp.broadcast_to(xp.asarray(leaf, float), (*shape, *core)).reshape(-1, *core)

    return map_with_specs(flatten, setup)


class _Path(NamedTuple):
    """One path's progress.

    Attributes:
        calm: The statistics if every reward were 0. Their margin is the threshold itself.
        worst: Each arm's highest margin so far, as a share of the threshold.
    """

    clock: Clock
    statistics: Any
    calm: Any
    worst: Array
    cost: Array


@partial(jax.jit, static_argnames="resolution")
def path_costs(
    setups: Setup, key: Array, seeds: Array, temperature: Array, resolution: int
) -> Array:
    """The smoothed cost of each path.

    Past `resolution` steps, a stride merges 1/resolution of the steps so far. So the time grows
    with the logarithm of a run's length, and no horizon has to be guessed.
    """
    keys = rng.run_key(key, seeds)
    n_arms = setups.problem.n_arms
    # Paths and arms on one long axis, or the generator does not vectorise.
    slot_keys = (keys[0].repeat(n_arms), keys[1].repeat(n_arms))
    slot_arms = np.tile(np.arange(n_arms), len(seeds))
    setups = jax.vmap(Setup.in_run)(setups, keys)
    strides = _strides(resolution)
    numbers = np.arange(strides.size).reshape(strides.shape)

    def unfinished(paths: _Path) -> Array:
        return _still_going(_survival(paths.worst, temperature)) > 0

    @jax.checkpoint
    def take_chunk(paths: _Path, lengths: Array, numbers: Array) -> _Path:
        draws = normal(
            rng.words(slot_keys, numbers[:, None], rng.slot(rng.Stream.SAMPLE, slot_arms))
        )

        def take_stride(paths: _Path, stride: tuple[Array, Array]) -> tuple[_Path, None]:
            length, draw = stride[0], stride[1].reshape(-1, n_arms)
            stride_all = jax.vmap(_stride, (0, 0, None, 0, None))
            return stride_all(setups, paths, length, draw, temperature), None

        return lax.scan(take_stride, paths, (lengths, draws))[0]

    def maybe_take_chunk(paths: _Path, chunk: tuple[Array, Array]) -> tuple[_Path, None]:
        return lax.cond(unfinished(paths).any(), take_chunk, lambda p, *_: p, paths, *chunk), None

    paths, _ = lax.scan(maybe_take_chunk, jax.vmap(_begin)(setups), (strides, numbers))
    return paths.cost + jnp.where(unfinished(paths), jnp.inf, 0)


def _strides(resolution: int) -> Array:
    lengths: list[float] = []
    steps = 0.0
    while steps < DEFAULT_MAX_SAMPLES or len(lengths) % _CHUNK:
        lengths.append(max(1.0, steps / resolution))
        steps += lengths[-1]
    return np.reshape(lengths, (-1, _CHUNK))


def _begin(setup: Setup) -> _Path:
    assert isinstance(setup.policy, Elimination)
    zero = jnp.zeros(())
    empty = jax.tree.map(lambda leaf: leaf + zero, setup.policy.start(setup.problem))
    wait = zero + setup.policy.first_wait
    return _Path(Clock(zero, wait, zero), empty, empty, jnp.full(setup.problem.n_arms, -1.0), wait)


def _stride(setup: Setup, path: _Path, length: Array, draw: Array, temperature: Array) -> _Path:
    policy, problem, bandit = setup.policy, setup.problem, setup.bandit
    assert isinstance(policy, Elimination)
    assert isinstance(bandit, Gaussian)
    before = _survival(path.worst, temperature)
    n_active = jnp.maximum(before.sum(), 2)
    interval = policy.interval(problem, path.clock, n_active)
    interval = jnp.where(interval >= 1, interval, 1.0)
    step, round, samples = path.clock
    clock = Clock(step + length, round + length * interval, samples + length * n_active)
    middle = clock._replace(round=round + (length + 1) / 2 * interval)

    reward = bandit.reward(middle.round, draw / jnp.sqrt(length))
    statistics = policy.absorb(problem, path.statistics, middle, Observation(reward), length)
    calm = policy.absorb(problem, path.calm, middle, Observation(0 * reward), length)
    everyone = jnp.ones(problem.n_arms, bool)
    threshold = abs(policy.margin(problem.replace(epsilon=0.0), calm, everyone, clock))
    worst = jnp.maximum(path.worst, policy.margin(problem, statistics, everyone, clock) / threshold)

    def step_cost(survival: Array) -> Array:
        going = _still_going(survival)
        return going * interval + problem.sample_cost * jnp.minimum(survival, going).sum()

    # Arms are taken to fade evenly over the steps of a stride.
    after = _survival(worst, temperature)
    cost = (length + 1) / 2 * step_cost(before) + (length - 1) / 2 * step_cost(after)
    return _Path(clock, statistics, calm, worst, path.cost + cost)


def _survival(worst: Array, temperature: Array) -> Array:
    """A smooth step that reaches 0 and 1, so that a path can end exactly."""
    x = jnp.clip(worst / temperature, -1, 1)
    return (1 - x) ** 2 * (2 + x) / 4


def _still_going(survival: Array) -> Array:
    """The second highest survival: a run goes on while two arms are left."""
    top = survival == lax.stop_gradient(survival).max(-1, keepdims=True)
    return jnp.where(top & (top.sum(-1, keepdims=True) == 1), 0, survival).max(-1)
