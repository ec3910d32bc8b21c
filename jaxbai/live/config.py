"""What a live experiment was set up with, and which answers that allows."""

import math
import numbers
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from jaxbai.core.checks import as_numbers, require, require_whole
from jaxbai.core.fields import field_inputs
from jaxbai.core.job import require_policy
from jaxbai.core.noise import Bounded, GaussianNoise, Noise
from jaxbai.core.policy import Policy
from jaxbai.core.problem import Problem
from jaxbai.core.rng import MAX_SEED, key_words
from jaxbai.live.stepper import Stepper
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.limits import MAX_ARMS, MAX_SCALE
from jaxbai.storage.describing import describe


class ExperimentConfig:
    """The checked arguments of `Experiment`."""

    def __init__(
        self,
        policy: Policy,
        arms: Any,
        rewards: Noise,
        costs: Bounded | None,
        key: Any,
        seed: int,
        **goal: float,
    ) -> None:
        self.policy, self.arms, self.rewards, self.costs = policy, _labels(arms), rewards, costs
        if not isinstance(rewards, Bounded | GaussianNoise):
            raise TypeError(
                f"rewards must be a jb.Bounded or a jb.GaussianNoise; got {rewards!r:.80}"
            )
        if costs is not None and not isinstance(costs, Bounded | GaussianNoise):
            raise TypeError(f"costs must be a jb.Bounded or None; got {costs!r:.80}")
        self.noises = {"reward": rewards} | ({} if costs is None else {"cost": costs})
        for name, noise in self.noises.items():
            if isinstance(noise, Bounded) and noise.from_data:
                raise ValueError(
                    f"the bounds on {name}s, {noise}, are only the range of past data, which new "
                    "data may leave. A live experiment needs stated ones: jb.Bounded(low, high)"
                )
            require(costs is None or noise.decay == 0, "a ratio's noise cannot decay")
            require(
                noise.sigma.shape in ((1,), (len(self.arms),)),
                "sigma must be one value, or one an arm",
            )
        self.problem = Problem.of(len(self.arms), rewards, costs, **goal)
        self.key, self.seed = np.asarray(key_words(key)), as_numbers("seed", seed, dtype=None)
        require_whole("seed", self.seed, 0, MAX_SEED)
        require_policy(policy)
        inputs = field_inputs(policy, len(self.arms)).values()
        settings = (*goal.values(), seed, rewards.decay)
        if any(entry.batch_shape for entry in inputs) or any(map(np.ndim, settings)):
            raise ValueError("an experiment is one run, so its settings cannot be arrays")
        policy.check(self.problem)

    def description(self) -> dict[str, Any]:
        """As plain data, for a file."""
        goal = {name: getattr(self.problem, name) for name in ("delta", "epsilon", "sample_cost")}
        described = {
            name: describe(getattr(self, name)) for name in ("policy", "arms", "rewards", "costs")
        }
        key = int(self.key[0]) << 32 | int(self.key[1])
        return jax.tree.map(
            lambda x: np.asarray(x).tolist() if hasattr(x, "dtype") else x,
            described | goal | {"key": key, "seed": int(self.seed)},
        )

    def start(self, offset: float) -> Stepper:
        """The policy before any pull, for rewards that will come with `offset` taken off."""
        problem = self.problem
        if isinstance(self.rewards, Bounded):
            problem = problem.replace(rewards=self.rewards.transformed(offset, 1))
        return Stepper(self.policy.prepare(problem), problem, self.key, int(self.seed))

    def offset(self, highest_first_reward: float | None) -> float:
        """What to take off the rewards, so that float32 keeps their differences."""
        if self.costs is not None:
            return 0.0
        if isinstance(self.rewards, Bounded):
            return float(self.rewards.low)
        grid = 2.0 ** math.ceil(math.log2(64 * self.rewards.sigma.max()))
        return round((highest_first_reward or 0.0) / grid) * grid

    def checked(self, answer: Any) -> tuple[float, ...]:
        """An answer as its reward and any cost, or the reason why it cannot be used."""
        parts = (answer,)
        if self.costs is not None:
            if not isinstance(answer, tuple | list | np.ndarray | jax.Array) or np.shape(
                answer
            ) != (2,):
                raise TypeError(f"the answer must be a pair (reward, cost); got {answer!r:.80}")
            parts = tuple(answer)
        values = []
        for (name, noise), part in zip(self.noises.items(), parts, strict=True):
            if not isinstance(part, numbers.Number) and getattr(part, "shape", None) != ():
                raise TypeError(f"the {name} must be a number; got {part!r:.80}")
            value = float(part)
            if not abs(value) <= MAX_SCALE:
                raise ValueError(f"the {name} must be finite, within ±{MAX_SCALE:g}; got {value}")
            if (
                isinstance(noise, Bounded)
                and not noise.clip
                and not noise.low <= value <= noise.high
            ):
                raise ValueError(
                    f"the {name} {value} is outside {noise}, on which the guarantee rests"
                )
            values.append(value)
        return tuple(values)

    def clipped(self, answers: Array) -> Array:
        """Rows of checked answers, brought within their bounds."""
        answers = np.array(answers, float).reshape(-1, len(self.noises))
        for column, noise in zip(answers.T, self.noises.values(), strict=True):
            if isinstance(noise, Bounded) and noise.clip:
                column.clip(noise.low, noise.high, out=column)
        return answers


def _labels(arms: Any) -> tuple[str | int | float, ...]:
    if isinstance(arms, str | set | frozenset) or not isinstance(arms, Iterable | int):
        raise TypeError(f"arms must be a list of names, or a count; got {arms!r:.80}")
    arms = range(arms) if isinstance(arms, int) else list(arms)
    require(
        2 <= len(arms) <= MAX_ARMS, f"arms must hold from 2 to {MAX_ARMS:,} names; got {len(arms)}"
    )
    labels = tuple(arm.item() if isinstance(arm, np.generic) else arm for arm in arms)
    seen = set()
    for label in labels:
        if not isinstance(label, str | int) and not (
            isinstance(label, float) and math.isfinite(label)
        ):
            raise TypeError(
                f"an arm's name must be text or a number, to be saved; got {label!r:.80}"
            )
        require(label not in seen, f"the arm {label!r} is named twice")
        seen.add(label)
    return labels
