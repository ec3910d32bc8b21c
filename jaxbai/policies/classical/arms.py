"""What the classical rules know of the arms, for Gaussian or for bounded rewards."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.core.noise import Noise
from jaxbai.core.problem import Problem
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import where_needed
from jaxbai.numerics.divergence import kl, kl_upper
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import Tree, field

_BISECTIONS = 16


class Arms(Tree):
    """Each arm's pulls. Bounded rewards are rescaled to [0, 1].

    Attributes:
        lower, upper: The ends of {q : count·d(mean, q) ≤ β}; None unless a rule `needs_intervals`.
    """

    count: Array = field(per_arm=True)
    total: Sum = field(per_arm=True)
    mean: Array = field(per_arm=True)
    lower: Array = field(per_arm=True)
    upper: Array = field(per_arm=True)


def interval(noise: Noise, mean: Array, level: Array) -> tuple[Array, Array]:
    """The means within this divergence of `mean`."""
    if noise.bounded:
        return 1 - kl_upper(1 - mean, level), kl_upper(mean, level)
    radius = noise.sigma * jnp.sqrt(2 * level)
    return mean - radius, mean + radius


def divergences(problem: Problem, mean: Array, leader: Array, weight: Array) -> tuple[Array, Array]:
    """How far the leader and each arm are from their pooled mean, when pulled in these amounts."""
    if problem.rewards.bounded:
        return _from_pooled(mean[leader], weight[leader], mean, weight)
    sigma = jnp.broadcast_to(problem.rewards.sigma, mean.shape)
    spread = sigma**2 / weight
    pull = (mean[leader] - mean) / (spread[leader] + spread)
    return (pull * sigma[leader] / weight[leader]) ** 2 / 2, (pull * sigma / weight) ** 2 / 2


@jax.jit  # One trace for both rules, so that the engine computes it once.
def likelihood_ratios(problem: Problem, arms: Arms, leader: Array) -> Array:
    """Z(leader, b) for each arm b: the evidence that b is not epsilon above the leader."""
    count, mean = jnp.maximum(arms.count, 1).astype(float), arms.mean
    if not problem.rewards.bounded:
        spread = problem.rewards.sigma**2 / count
        return (mean[leader] - mean + problem.epsilon) ** 2 / (2 * (spread[leader] + spread))

    lead, lead_count = mean[leader], count[leader]

    def with_epsilon() -> Array:
        """Bracket the minimising x, and take each term at its own kinder end."""
        epsilon = jnp.minimum(problem.epsilon / problem.rewards.span, 1)
        low = jnp.maximum(mean - epsilon, 0)
        width = jnp.minimum(lead, 1 - epsilon) - low
        for _ in range(_BISECTIONS):
            width /= 2
            x = low + width
            y = x + epsilon
            falling = lead_count * (lead - x) * y * (1 - y) > count * (y - mean) * x * (1 - x)
            low = jnp.where(falling, x, low)
        return lead_count * kl(lead, low + width) + count * kl(mean, jnp.minimum(low + epsilon, 1))

    return where_needed(
        problem.epsilon > 0, with_epsilon, lambda: _bounded_ratios(lead, lead_count, mean, count)
    )


def ceiling_on_least_ratio(arms: Arms) -> Array:
    """Z for the two highest bounded means at the highest count, which is close if counts are even.

    Z rises with the gap and with the counts, so without epsilon some rival's is no higher.
    """
    # Floats from 0 up are in the order of their bits, and a maximum of integers is quicker.
    rank = lax.bitcast_convert_type(abs(arms.mean), np.dtype(f"i{arms.mean.dtype.itemsize}"))
    ranks = rank.max(), jnp.where(rank < rank.max(), rank, 0).max()
    lead, next_best = (lax.bitcast_convert_type(x, arms.mean.dtype) for x in ranks)
    count = jnp.maximum(arms.count.max(), 1).astype(float)
    return _bounded_ratios(lead, count, next_best, count)


def _from_pooled(
    lead: Array, lead_weight: Array, mean: Array, weight: Array
) -> tuple[Array, Array]:
    pooled = mean + (lead - mean) * (lead_weight / (lead_weight + weight))
    return kl(lead, pooled), kl(mean, pooled)


def _bounded_ratios(lead: Array, lead_count: Array, mean: Array, count: Array) -> Array:
    of_leader, of_arm = _from_pooled(lead, lead_count, mean, count)
    return lead_count * of_leader + count * of_arm
