"""The characteristic time T*, its weights w*, and the bound on pulls that follows."""

from collections.abc import Callable

import numpy as np
from scipy.special import kl_div

from jaxbai.bandits import Bernoulli, Gaussian, Ratio
from jaxbai.bounds.scope import require_kind, require_noise
from jaxbai.core.bandit import Bandit
from jaxbai.core.checks import broadcast_batches, require
from jaxbai.core.problem import checked_delta
from jaxbai.numerics.arrays import ArrayLike, HostArray

# The price, in divergence a pull, of moving arms with these parameters to a given value.
Price = Callable[..., HostArray]


def samples(bandit: Bandit, delta: ArrayLike = 0.01) -> HostArray:
    """T*·kl(δ, 1−δ): no policy that is δ-correct on every instance expects fewer pulls.

    It covers Gaussian arms without decay or correlation, Bernoulli arms, and ratios of either.

    Example:
        >>> round(float(jb.bounds.samples(jb.Bernoulli([0.5, 0.45, 0.43, 0.4]), 0.1)))
        1740
    """
    return characteristic_time(bandit) * confidence(bandit, delta)


def characteristic_time(bandit: Bandit) -> HostArray:
    """T*: the pulls needed for each unit of ln(1/δ), as δ → 0."""
    return _least_pulls(bandit).sum(-1)


def optimal_weights(bandit: Bandit) -> HostArray:
    """w*: the share of the pulls that each arm gets in the best allocation.

    Example:
        >>> jb.bounds.optimal_weights(jb.Bernoulli([0.5, 0.45, 0.43, 0.4])).round(3).tolist()
        [0.417, 0.39, 0.136, 0.057]
    """
    pulls = _least_pulls(bandit)
    return pulls / pulls.sum(-1, keepdims=True)


def confidence(bandit: Bandit, delta: ArrayLike) -> HostArray:
    """kl(δ, 1−δ), and 0 from δ = ½ up."""
    delta = np.asarray(checked_delta(delta))
    broadcast_batches({"the bandit": bandit.gap.shape, "delta": delta.shape})
    return np.where(delta < 0.5, (1 - 2 * delta) * (np.log1p(-delta) - np.log(delta)), 0)


def kl(p: HostArray, q: HostArray) -> HostArray:
    """The Bernoulli divergence in float64, with a series where the logarithms would cancel."""
    middle = (p + 2 * q) / 3
    variance = np.maximum(middle * (1 - middle), 1e-300)
    close = abs(p - q) < 1e-4 * variance
    return np.where(close, (p - q) ** 2 / (2 * variance), kl_div(p, q) + kl_div(1 - p, 1 - q))


def bernoulli_ratio_price(ratio: HostArray, reward: HostArray, cost: HostArray) -> HostArray:
    """min over c of kl(reward, ratio·c) + kl(cost, c), at the smaller root of a quadratic."""
    middle = 1 + reward + ratio * (1 + cost)
    root = np.sqrt(np.maximum(middle**2 - 8 * ratio * (reward + cost), 0))
    moved = np.minimum(2 * (reward + cost) / (middle + root), 1)
    return kl(reward, np.minimum(ratio * moved, 1)) + kl(cost, moved)


def _prices(bandit: Bandit) -> tuple[Price, list[ArrayLike]]:
    require_kind(bandit, "a bound on pulls", Gaussian, Bernoulli, Ratio)
    match bandit:
        case Gaussian():
            require_noise(bandit, "a bound on pulls", decay=0, correlation=0)
            sigma = bandit.sigma * np.sqrt(1 + np.asarray(bandit.rewards.floor, float))[..., None]
            return (lambda x, mean, sigma: ((x - mean) / sigma) ** 2 / 2), [bandit.values, sigma]
        case Bernoulli():
            return (lambda x, mean: kl(mean, bandit.units.sign * x)), [bandit.means]
        case Ratio(Bernoulli() as reward, Bernoulli() as cost):
            return bernoulli_ratio_price, [reward.means, cost.means]
        case Ratio(Gaussian() as reward, Gaussian() as cost):
            return (
                lambda x, r, c, r_sigma, c_sigma: (
                    (r - x * c) ** 2 / (2 * (r_sigma**2 + (x * c_sigma) ** 2))
                )
            ), [reward.values, cost.values, reward.sigma, cost.sigma]
    raise TypeError("a bound on pulls needs rewards and costs both Gaussian or both Bernoulli")


def _least_pulls(bandit: Bandit) -> HostArray:
    """The fewest pulls that give a unit of evidence against each rival, wherever they meet."""
    price, given = _prices(bandit)
    require(bandit.gap > 0, "two arms tie for best, so no number of pulls is enough")
    values, *parameters = np.broadcast_arrays(bandit.values, *given)
    order = np.argsort(-values, axis=-1)
    values, *parameters = (np.take_along_axis(x, order, -1) for x in (values, *parameters))
    best, rivals = [x[..., :1] for x in parameters], [x[..., 1:] for x in parameters]
    low, high = values[..., 1:], values[..., :1]

    def rivals_pulls(pulls: HostArray) -> HostArray:
        def spare(x: HostArray) -> HostArray:
            return (pulls * price(x, *best) - 1) / price(x, *rivals)

        return -spare(_argmin(spare, low, high))

    def total(log_pulls: HostArray) -> HostArray:
        return np.exp(log_pulls) + rivals_pulls(np.exp(log_pulls)).sum(-1, keepdims=True)

    with np.errstate(divide="ignore", over="ignore"):
        # The best arm must rule out each rival's own value. The total is convex in its pulls.
        enough = -np.log(price((low + high) / 2, *best)).min(-1, keepdims=True)
        least = np.maximum(-np.log(price(low, *best)).min(-1, keepdims=True), enough - 20)
        pulls = np.exp(_argmin(total, least, np.log(total(enough))))
        ordered = np.concatenate([pulls, rivals_pulls(pulls)], -1)
    return np.take_along_axis(ordered, np.argsort(order, axis=-1), -1)


def _argmin(
    function: Callable[[HostArray], HostArray], low: HostArray, high: HostArray
) -> HostArray:
    """Golden-section search, on every entry at once."""
    shrink = (np.sqrt(5) - 1) / 2
    inner = high - shrink * (high - low)
    value = function(inner)
    # `inner` is always the probe nearer to `low`, which may be either end.
    for _ in range(32):
        probe = low + shrink * (high - low)
        probed = function(probe)
        better = probed < value
        low, high = np.where(better, inner, probe), np.where(better, high, low)
        inner, value = np.where(better, probe, inner), np.minimum(probed, value)
    return inner
