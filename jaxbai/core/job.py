"""From a user's arguments to a checked batch of instances."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from jaxbai.core.bandit import Bandit
from jaxbai.core.checks import as_numbers, broadcast_batches, require, require_whole
from jaxbai.core.fields import Input, field_inputs
from jaxbai.core.noise import Noise
from jaxbai.core.policy import Policy
from jaxbai.core.problem import Problem
from jaxbai.core.run import Setup
from jaxbai.core.statistic import Statistic
from jaxbai.numerics.arrays import Array, ArrayLike, HostArray

DEFAULT_MAX_SAMPLES = 10**7

Assumption: TypeAlias = Noise | tuple[Noise, Noise]  # for rewards, or for rewards and costs


class Job(NamedTuple):
    """A batch of instances, each with its policy and settings.

    Attributes:
        setup: Arrays with their own batch axes, in full precision.
        shape: The batch shape that they broadcast to.
        inputs: The user's arguments by name.
    """

    setup: Setup
    shape: tuple[int, ...]
    inputs: dict[str, Input]

    @property
    def acceptable(self) -> Array:
        """Which arms count as a right answer."""
        # The slack keeps 0.8 − 0.7 within an epsilon of 0.1.
        return self.setup.bandit.gaps <= self.setup.problem.epsilon[..., None] * (1 + 1e-6)

    def varied(self, batch: tuple[int, ...]) -> dict[str, HostArray]:
        """The inputs that have batch axes, over the whole batch. Per-arm ones keep their axis."""
        varied = {}
        for name, entry in self.inputs.items():
            if entry.per_arm and entry.value.shape[-1] == 1:
                entry = Input(entry.value[..., 0])
            if own := entry.batch_shape:
                varied[name] = np.broadcast_to(
                    entry.value, (*batch, *entry.value.shape[len(own) :])
                )
                if entry.per_arm and name.endswith("means"):
                    varied["gap"] = np.broadcast_to(self.setup.bandit.gap, batch)
        return varied


def make_job(
    policy: Policy,
    bandit: Bandit,
    delta: ArrayLike,
    epsilon: ArrayLike,
    sample_cost: ArrayLike,
    max_samples: ArrayLike | None = None,
    assume: Assumption | None = None,
    statistics: Mapping[str, Statistic] | None = None,
) -> Job:
    """Check the arguments against each other, and fill in the policy's defaults."""
    require_policy(policy)
    if not isinstance(bandit, Bandit):
        raise TypeError(f"bandit must be one such as jb.Gaussian(means); got {bandit!r:.80}")
    bandit.check()
    rewards, costs = _noise_models(bandit, assume)
    told = bandit.units.noise_for_policy(rewards)
    problem = Problem.of(bandit.n_arms, told, costs, delta, epsilon, sample_cost, bandit.n_tasks)
    cap = as_numbers(
        "max_samples", DEFAULT_MAX_SAMPLES if max_samples is None else max_samples, None
    )
    require_whole("max_samples", cap, 1)

    settings = {name: Input(getattr(problem, name)) for name in ("delta", "epsilon", "sample_cost")}
    inputs = bandit.inputs()
    inputs = {f"bandit_{name}" if name in settings else name: x for name, x in inputs.items()}
    inputs |= settings | {"max_samples": Input(cap)}
    for prefix, noise in (("assumed", rewards), ("assumed_cost", costs)):
        if noise is not None:
            field_inputs(noise, bandit.n_arms)  # It checks the number of arms.
            if assume is not None:
                inputs |= {f"{prefix}_{name}": x for name, x in noise.inputs().items()}
    for name, entry in field_inputs(policy, bandit.n_arms).items():
        inputs[f"policy_{name}" if name in inputs or name == "gap" else name] = entry
    shape = broadcast_batches({name: entry.batch_shape for name, entry in inputs.items()})
    require(0 not in shape, f"the batch is empty: its shape is {shape}")

    if max_samples is None and bandit.n_tasks is None:
        require(
            (bandit.gap > 0) | (problem.epsilon > 0),
            "two arms tie for best, so no run can be expected to stop: "
            "give epsilon > 0, or max_samples to cut the runs off",
        )
    policy.check(problem)
    bandit = bandit if policy.paired else bandit.unpaired()
    shares_noise = assume is None and bandit.separable and told is rewards
    setup = Setup(
        policy.prepare(problem), bandit, problem, cap, {**(statistics or {})}, shares_noise
    )
    return Job(setup, shape, inputs)


def require_policy(policy: object) -> None:
    if not isinstance(policy, Policy):
        raise TypeError(f"policy must be a jb.Policy, such as jb.PSWSE(); got {policy!r:.80}")


def require_noise_models(rewards: object, costs: object, minimize: bool) -> None:
    for name, noise in (("rewards", rewards), ("costs", Noise() if costs is None else costs)):
        if not isinstance(noise, Noise):
            raise TypeError(
                f"{name} must be a noise model, jb.Bounded(low, high) or jb.GaussianNoise(sigma); "
                f"got {noise!r:.80}"
            )
    if minimize and costs is not None:
        raise ValueError(
            "a ratio cannot be minimised: for the lowest ratio, swap the reward and the cost"
        )


def _noise_models(bandit: Bandit, assume: Assumption | None) -> tuple[Noise, Noise | None]:
    """What the policy is told of the rewards and of the costs, on the user's scale."""
    rewards, costs = bandit.rewards, bandit.costs
    if isinstance(assume, tuple) and len(assume) == 2 and costs is not None:
        rewards, costs = assume
    elif isinstance(assume, Noise):
        rewards = assume
    elif assume is not None:
        raise TypeError(
            "assume must be a noise model such as jb.GaussianNoise(sigma), or for a ratio a pair "
            f"of them; got {assume!r:.80}"
        )
    require_noise_models(rewards, costs, bandit.minimize)
    return rewards, costs
