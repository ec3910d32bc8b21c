"""The expected cost as a differentiable function of settings and instance."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.bandits import Gaussian
from jaxbai.core import rng
from jaxbai.core.checks import deferred_conditions, require, require_whole
from jaxbai.core.job import DEFAULT_MAX_SAMPLES, make_job
from jaxbai.core.policy import Policy
from jaxbai.core.problem import Problem
from jaxbai.core.run import Setup
from jaxbai.numerics.arrays import Array, ArrayLike, HostArray
from jaxbai.numerics.random import normal
from jaxbai.policies import WTCS
from jaxbai.tuning.instances import instance_axes, instances_first, take_instances
from jaxbai.tuning.scope import require_mergeable_steps, require_surrogate, require_tunable
from jaxbai.tuning.stride import Path, begin, survival, take_stride
from jaxbai.tuning.whole_numbers import runner_up

_CHUNK = 16  # strides between looks at whether every path has ended


def surrogate(
    policy: Policy,
    bandit: Gaussian,
    *,
    delta: ArrayLike = 0.01,
    epsilon: ArrayLike = 0.0,
    sample_cost: ArrayLike = 1.0,
    temperature: Array | float = 0.02,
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
    require_tunable(policy, bandit)
    require_whole("seeds", np.asarray(seeds), 1)
    with deferred_conditions() as conditions:
        job = make_job(policy, bandit, delta, epsilon, sample_cost)
        require_surrogate(job)
        require_mergeable_steps(job)
        require((temperature > 0) & (temperature < 1), "temperature must be in (0, 1)", temperature)
    if isinstance(job.setup.policy, WTCS):
        cost = jnp.mean(job.setup.policy.cost(job.setup.problem))
    else:
        instances = math.prod(job.shape)
        path = np.arange(instances * math.ceil(seeds / instances))
        setups = take_instances(instances_first(job.setup, job.shape), path % instances)
        cost = path_costs(setups, rng.key_words(key), path, temperature, 128).mean()
    return jnp.where(jnp.array(conditions, bool).all(), cost, jnp.nan)


@partial(jax.jit, static_argnames="resolution")
def path_costs(
    setups: Setup, key: Array, seeds: Array, temperature: Array, resolution: int
) -> Array:
    """The smoothed cost of each path.

    Past `resolution` steps, a stride merges about 1/resolution of the steps so far. So the time
    grows with the logarithm of a run's length, and no horizon has to be guessed.
    """
    keys = rng.run_key(key, seeds)
    n_arms = setups.problem.n_arms
    # Paths and arms on one long axis, or the generator does not vectorise.
    slot_keys = (keys[0].repeat(n_arms), keys[1].repeat(n_arms))
    slots = rng.slot(rng.Stream.SAMPLE, np.tile(np.arange(n_arms), len(seeds)))
    setups = setups.replace(problem=jax.vmap(Problem.in_run)(setups.problem, keys))
    axes = instance_axes(setups)
    strides = _strides(resolution)
    numbers = np.arange(strides.size).reshape(strides.shape)

    def unfinished(paths: Path) -> Array:
        return runner_up(survival(paths.worst, temperature)) > 0

    def stride_all(paths: Path, stride: tuple[Array, Array]) -> tuple[Path, None]:
        length, draw = stride[0], stride[1].reshape(-1, n_arms)
        mapped = jax.vmap(take_stride, (axes, 0, None, 0, None))
        return mapped(setups, paths, length, draw, temperature), None

    @jax.checkpoint
    def take_chunk(paths: Path, lengths: Array, numbers: Array) -> Path:
        draws = normal(rng.words(slot_keys, numbers[:, None], slots))
        return lax.scan(stride_all, paths, (lengths, draws))[0]

    def maybe_take_chunk(paths: Path, chunk: tuple[Any, Any]) -> tuple[Path, None]:
        return lax.cond(unfinished(paths).any(), take_chunk, lambda p, *_: p, paths, *chunk), None

    paths, _ = lax.scan(maybe_take_chunk, jax.vmap(begin, (axes,))(setups), (strides, numbers))
    return paths.cost + jnp.where(unfinished(paths), jnp.inf, 0)


def _strides(resolution: int) -> HostArray:
    lengths: list[int] = []
    steps = 0
    while steps < DEFAULT_MAX_SAMPLES or len(lengths) % _CHUNK:
        lengths.append(max(1, round(steps / resolution)))
        steps += lengths[-1]
    return np.array(lengths, np.int32).reshape(-1, _CHUNK)
