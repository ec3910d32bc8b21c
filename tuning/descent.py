"""Adam on the surrogate, from several starts, as the temperature falls."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jax import lax

from jaxbai.core.rng import key_words
from jaxbai.core.run import Setup
from jaxbai.numerics.arrays import Array, HostArray
from jaxbai.numerics.tree import field_specs
from jaxbai.simulation.result import Result
from jaxbai.tuning.instances import instances_first, take_instances
from jaxbai.tuning.prior import Prior
from jaxbai.tuning.smooth import path_costs

_ITERATIONS, _PATHS, _RESOLUTION = 60, 32, 16
_OPTIMISER = optax.adam(optax.cosine_decay_schedule(0.3, _ITERATIONS, 0.03), b1=0.6, b2=0.8)
_TEMPERATURES = np.geomspace(0.3, 0.05, _ITERATIONS)
# Each start's factor on a setting such as a period, and its wait as a share of a run's rounds.
_STARTS = ((1.0, 0.05), (0.3, 0.5), (3.0, 0.3), (0.1, 0.9))


class Axes(NamedTuple):
    """Coordinates in which one learning rate suits every problem: log(setting + shift).

    A setting that may be 0 is shifted by a share of its natural size, so that it can get there.
    """

    minimum: HostArray
    shift: HostArray
    whole: HostArray

    def position(self, settings: HostArray) -> HostArray:
        return np.log(settings + self.shift)

    def settings(self, position: HostArray) -> HostArray:
        """The nearest settings that the exact simulator accepts."""
        values = np.maximum(np.exp(position) - self.shift, self.minimum)
        return np.where(self.whole, np.round(values).clip(max=2**30), values)


def descend(
    prior: Prior, names: tuple[str, ...], survey: Result
) -> tuple[Axes, HostArray, pd.DataFrame]:
    """The axes, the position where each start ended, and the history."""
    specs = [field_specs(type(prior.policy))[name] for name in names]
    minimum = np.array([spec["minimum"] or 0.0 for spec in specs])
    whole = np.array([spec["rounds"] for spec in specs])
    given = np.median(prior.given(names).reshape(len(names), -1), axis=1)
    size = np.where(whole, np.median(survey.rounds), np.where(given > 0, given, 1))
    axes = Axes(minimum, np.where(minimum > 0, 0, size / 4), whole)
    is_wait = whole & (minimum == 0)
    starts = [
        np.where(is_wait, share * size, np.maximum(factor * given, minimum))
        for factor, share in _STARTS
    ]

    setups = instances_first(prior.job.setup, prior.job.shape)
    by_cost = np.argsort(survey.cost.mean(-1).reshape(-1, prior.size).mean(0))
    position = jnp.asarray(axes.position(np.array(starts)))
    state, history = _OPTIMISER.init(position), []
    for iteration, temperature in enumerate(_TEMPERATURES):
        # Fresh paths, spread evenly from the easiest instance to the hardest.
        offset = iteration * 0.618034 % 1
        chosen = by_cost[((np.arange(_PATHS) + offset) / _PATHS * prior.size).astype(int)]
        sample = take_instances(setups, chosen)
        seeds = iteration * _PATHS + np.arange(_PATHS)
        settings = np.exp(np.asarray(position)) - axes.shift
        position, state, costs = _improve(
            position, state, sample, key_words(prior.key), seeds, temperature, axes, names
        )
        history += [
            {"stage": "descent", "start": start, "iteration": iteration}
            | dict(zip(names, settings[start], strict=True))
            | {"cost": cost, "temperature": temperature}
            for start, cost in enumerate(costs.tolist())
        ]
    return axes, np.asarray(position, float), pd.DataFrame(history)


@partial(jax.jit, static_argnames="names")
def _improve(
    position: Array,
    state: Any,
    setups: Setup,
    key: Array,
    seeds: Array,
    temperature: Array,
    axes: Axes,
    names: tuple[str, ...],
) -> tuple[Array, Any, Array]:
    def log_cost(position: Array) -> tuple[Array, Array]:
        settings = jnp.exp(position) - axes.shift
        changes = {name: jnp.full(len(seeds), settings[i]) for i, name in enumerate(names)}
        trial = setups.replace(policy=setups.policy.replace(**changes))
        cost = path_costs(trial, key, seeds, temperature, _RESOLUTION).mean()
        return jnp.log(cost), cost

    # Forward mode stores nothing, and a start that is mapped in turn ends when its paths do.
    slopes, costs = lax.map(jax.jacfwd(log_cost, has_aux=True), position)
    updates, state = _OPTIMISER.update(jnp.nan_to_num(slopes), state)
    # Just inside the limit, where the surrogate still has a slope.
    lowest = jnp.log(axes.minimum + axes.shift) + 1e-3
    return jnp.maximum(position + updates, lowest), state, costs
