"""Arms with a reward and a cost, of which the best has the largest ratio of means."""

import jax.numpy as jnp

from jaxbai.bandits.bernoulli import Bernoulli
from jaxbai.bandits.gaussian import Gaussian
from jaxbai.core.bandit import SeparableBandit
from jaxbai.core.checks import broadcast_batches, require
from jaxbai.core.fields import Input
from jaxbai.core.job import require_noise_models
from jaxbai.core.noise import Noise
from jaxbai.core.problem import require_steady
from jaxbai.core.pull import Observation
from jaxbai.core.rng import Rng
from jaxbai.numerics.arrays import Array, namespace


class Ratio(SeparableBandit):
    """Two independent bandits over the same arms: each `Bernoulli`, or `Gaussian` with no decay.

    Example:
        >>> bandit = jb.Ratio(jb.Bernoulli([0.7, 0.9]), jb.Bernoulli([0.1, 0.6]))
        >>> int(bandit.best), round(float(bandit.gap), 1)
        (0, 5.5)
    """

    reward: Bernoulli | Gaussian
    cost: Bernoulli | Gaussian

    def __post_init__(self) -> None:
        for name in ("reward", "cost"):
            part = getattr(self, name)
            if not isinstance(part, Bernoulli | Gaussian):
                raise TypeError(f"{name} must be a jb.Bernoulli or a jb.Gaussian; got {part!r:.80}")
            if not part.separable:
                raise TypeError(f"{name} is a bandit of your own: write the whole ratio as one")
            require_noise_models(part.rewards, part.rewards, part.minimize)
            if isinstance(part, Gaussian):  # A shift would reorder the ratios.
                vars(self)[name] = part.replace(offset=0 * part.offset, centred=part.means)
        if self.reward.n_arms != self.cost.n_arms:
            raise ValueError(
                f"reward has {self.reward.n_arms} arms and cost has {self.cost.n_arms}: "
                "they must have the same arms"
            )
        broadcast_batches({name: part.values.shape[:-1] for name, part in vars(self).items()})
        self.check()

    @property
    def means(self) -> Array:
        return self.reward.values / self.cost.values

    @property
    def rewards(self) -> Noise:
        return self.reward.rewards

    @property
    def costs(self) -> Noise:
        return self.cost.rewards

    @property
    def xi(self) -> Array:
        """The paper's gap of each arm; see `ratio_gaps`."""
        return ratio_gaps(self.reward.values, self.cost.values)

    def inputs(self) -> dict[str, Input]:
        return {
            f"{role}_{name}": entry
            for role, part in vars(self).items()
            for name, entry in part.inputs().items()
        }

    def check(self) -> None:
        for part in (self.reward, self.cost):
            part.check()
            require_steady(part.rewards)
        require(self.cost.values > 0, "mean costs must be positive", self.cost.values)
        require(self.reward.values >= 0, "mean rewards must be 0 or more", self.reward.values)

    def sample_arms(self, state: None, round: Array, rng: Rng) -> tuple[None, Observation]:
        _, (reward, _) = self.reward.sample_arms(None, jnp.int32(1), rng)
        _, (cost, _) = self.cost.sample_arms(None, jnp.int32(1), rng)
        return None, Observation(reward, cost)


def ratio_gaps(rewards: Array, costs: Array) -> Array:
    """ξ: how far the four means of an arm and the best must move to tie. The best: the least."""
    xp = namespace(rewards, costs)
    rewards, costs = xp.broadcast_arrays(rewards, costs)
    best = (rewards / costs).argmax(-1, keepdims=True)
    best_reward, best_cost = (xp.take_along_axis(x, best, -1) for x in (rewards, costs))
    xi = (best_reward * costs - rewards * best_cost) / (best_reward + best_cost + rewards + costs)
    is_best = xp.arange(xi.shape[-1]) == best
    return xp.where(is_best, xp.where(is_best, xp.inf, xi).min(-1, keepdims=True), xi)
