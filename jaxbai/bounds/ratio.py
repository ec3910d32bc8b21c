"""The reward-to-cost paper's lower bound and its measures of hardness."""

import numpy as np

from jaxbai.bandits import Bernoulli, Gaussian, Ratio
from jaxbai.bounds.characteristic import bernoulli_ratio_price, confidence, kl
from jaxbai.bounds.scope import require_kind
from jaxbai.core.bandit import Bandit
from jaxbai.core.checks import require
from jaxbai.core.problem import checked_delta
from jaxbai.numerics.arrays import ArrayLike, HostArray


def ratio_theorem4(bandit: Ratio, delta: ArrayLike = 0.01, *, ideal: bool = False) -> HostArray:
    """kl(1−δ, δ)·Σ 1/D_j over the rivals j, with D_j the price of moving j to the best ratio.

    `ideal` gives the paper's "LB-ideal", with kl(1−δ, δ/(K−1)) in front, which is no proven bound.
    `samples` is tighter.
    """
    _require_ratio(bandit)
    if not isinstance(bandit.reward, Bernoulli) or not isinstance(bandit.cost, Bernoulli):
        raise TypeError(
            "Theorem 4 needs Bernoulli rewards and costs; jb.bounds.samples takes Gaussians"
        )
    best = np.asarray(bandit.values).max(-1, keepdims=True)
    price = bernoulli_ratio_price(
        best, np.asarray(bandit.reward.means), np.asarray(bandit.cost.means)
    )
    pulls = (1 / np.where(bandit.gaps > 0, price, np.inf)).sum(-1)
    delta = np.asarray(checked_delta(delta))
    return pulls * (
        kl(1 - delta, delta / (bandit.n_arms - 1)) if ideal else confidence(bandit, delta)
    )


def ratio_hardness(bandit: Ratio) -> tuple[HostArray, HostArray]:
    """H₁ = Σ 1/ξ², for the genie and SEUG, and H₂ = Σ (s + √(s² + 7ξ/3))²/ξ², for SEUG-V.

    s is the largest of the four variances of an arm and the best arm.
    """
    _require_ratio(bandit)
    xi, best = np.asarray(bandit.xi), np.asarray(bandit.best)
    own = np.broadcast_to(np.maximum(_variance(bandit.reward), _variance(bandit.cost)), xi.shape)
    s = np.maximum(own, np.take_along_axis(own, best[..., None], -1))
    return (1 / xi**2).sum(-1), ((s + np.sqrt(s**2 + 7 * xi / 3)) ** 2 / xi**2).sum(-1)


def _variance(part: Bernoulli | Gaussian) -> HostArray:
    return np.asarray(
        part.means * (1 - part.means) if isinstance(part, Bernoulli) else part.sigma**2
    )


def _require_ratio(bandit: Bandit) -> None:
    require_kind(bandit, "this bound", Ratio)
    require(bandit.gap > 0, "two arms tie for best, so no number of pulls is enough")
