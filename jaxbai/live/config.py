"""What a live experiment was set up with."""

import json
import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxbai.core.checks import as_numbers, require, require_whole
from jaxbai.core.fields import field_inputs
from jaxbai.core.job import require_noise_models, require_policy
from jaxbai.core.noise import Bounded, GaussianNoise, Noise
from jaxbai.core.policy import Policy
from jaxbai.core.problem import Problem
from jaxbai.core.rng import MAX_SEED, key_words
from jaxbai.live.tasks import checked_tasks, random_order
from jaxbai.numerics.arrays import HostArray
from jaxbai.numerics.limits import MAX_ARMS
from jaxbai.storage import values
from jaxbai.storage.describing import describe, rebuild

_GOAL = ("delta", "epsilon", "sample_cost")
SETTINGS = ("policy", "arms", "rewards", "costs", *_GOAL, "key", "seed", "minimize", "tasks")


class ExperimentConfig:
    """The checked arguments of `Experiment`.

    Attributes:
        problem: On the user's scale.
        paired: Whether the arms of a step share a task, and only their differences count.
        by_totals: Whether a step pulls each arm many times, and the policy takes the totals.
    """

    def __init__(
        self,
        policy: Policy,
        arms: Any,
        rewards: Noise,
        *,
        costs: Noise | None = None,
        delta: float = 0.01,
        epsilon: float = 0.0,
        sample_cost: float = 1.0,
        key: Any = 0,
        seed: int = 0,
        tasks: Any = None,
        minimize: bool = False,
    ) -> None:
        require_policy(policy)
        self.policy, self.arms, self.rewards, self.costs = policy, _labels(arms), rewards, costs
        if not isinstance(minimize, bool | np.bool_):
            raise TypeError(f"minimize must be True or False; got {minimize!r:.80}")
        self.minimize, self.sign = bool(minimize), -1 if minimize else 1
        self.noises = {"reward": rewards} | ({} if costs is None else {"cost": costs})
        for name, noise in self.noises.items():
            _require_stated(name, noise, len(self.arms))
        require_noise_models(rewards, costs, self.minimize)
        self.tasks = None if tasks is None else checked_tasks(tasks)
        n_tasks = None if self.tasks is None else len(self.tasks)
        require(
            policy.paired or tasks is None,
            f"{type(policy).__name__} does not know that tasks run out: use jb.Race(), or leave "
            "tasks out and draw a task at random for each pull",
        )
        self.problem = Problem.of(
            len(self.arms), rewards, costs, delta, epsilon, sample_cost, n_tasks
        )
        self.key_words = np.asarray(key_words(key))
        self.key = int(self.key_words[0]) << 32 | int(self.key_words[1])
        require_whole("seed", as_numbers("seed", seed, dtype=None), 0, MAX_SEED)
        trees = (policy, *self.noises.values())
        inputs = [entry for tree in trees for entry in field_inputs(tree, len(self.arms)).values()]
        if any(entry.batch_shape for entry in inputs) or any(
            map(np.ndim, (delta, epsilon, sample_cost, seed))
        ):
            raise ValueError("an experiment is one run, so its settings cannot be arrays")
        self.seed = int(seed)
        policy.check(self.problem)
        self._described_policy = _described_policy(policy)
        self.paired = policy.paired
        self.by_totals = self.paired and getattr(policy, "batch", None) is not None

    @property
    def sigma(self) -> HostArray | None:
        """Each arm's scale, if the rewards are Gaussian and it is stated."""
        if not (self.rewards.gaussian and self.rewards.has_sigma):
            return None
        return np.broadcast_to(self.rewards.sigma, len(self.arms))

    def tasks_of(self, ids: HostArray, steps: HostArray) -> list[Any]:
        if self.tasks is not None:
            return [self.tasks[index] for index in self._order[steps].tolist()]
        return (steps if self.paired and not self.by_totals else ids).tolist()

    @cached_property
    def _order(self) -> HostArray:
        return random_order(len(self.tasks or ()), self.key, self.seed)

    @cached_property
    def description(self) -> dict[str, Any]:
        """As JSON holds it."""
        described = {name: describe(getattr(self, name)) for name in ("arms", "rewards", "costs")}
        described |= {name: getattr(self.problem, name) for name in _GOAL}
        return (
            {"policy": self._described_policy}
            | _as_json(described, "the setting")
            | {"key": self.key, "seed": self.seed, "minimize": self.minimize}
            | {"tasks": self.tasks and values.encode(self.tasks)}
        )

    def differences(self, description: dict[str, Any]) -> str:
        """How a file's settings differ from these, or "" if they do not."""
        return "; ".join(
            f"it has {name}={description[name]!r:.200}, not {self.description[name]!r:.200}"
            for name in SETTINGS
            if description[name] != self.description[name]
        )


def recorded_arguments(description: dict[str, Any], policy: Policy | None) -> dict[str, Any]:
    """Undo `ExperimentConfig.description`. A user's own policy must be given again."""
    recorded = description["policy"]
    if policy is None:
        policy = rebuild(recorded)
    elif (given := _described_policy(policy)) != recorded:
        raise ValueError(f"it was run with {recorded}, not {given}")
    tasks = description["tasks"] and values.decode(description["tasks"])
    others = {name: rebuild(description[name]) for name in SETTINGS[1:-1]}
    return others | {"policy": policy, "tasks": tasks}


def _described_policy(policy: Policy) -> dict[str, Any]:
    require_policy(policy)
    return _as_json(describe(policy), type(policy).__name__)


def _require_stated(name: str, noise: Any, n_arms: int) -> None:
    if not isinstance(noise, Bounded | GaussianNoise):
        raise TypeError(
            f"{name}s must be the assumption that the guarantee rests on: jb.Bounded(low, high), "
            f"jb.GaussianNoise(sigma), or jb.GaussianNoise() if sigma is unknown; got {noise!r:.80}"
        )
    if isinstance(noise, Bounded) and noise.from_data:
        raise ValueError(
            f"the bounds on {name}s, {noise}, are only the range of past data, which new "
            "data may leave. A live experiment needs stated ones: jb.Bounded(low, high)"
        )
    if noise.has_sigma:
        require(noise.sigma.shape in ((1,), (n_arms,)), "sigma must be one value, or one an arm")


def _as_json(described: dict[str, Any], owner: str) -> dict[str, Any]:
    """Each entry as it would come back from a file."""

    def plain(value: Any) -> Any:
        if hasattr(value, "tolist"):
            return value.tolist()
        if jax.tree_util.all_leaves([value]):
            raise TypeError(f"it holds {value!r:.80}")
        return [describe(value)] if describe(value) is not value else jax.tree.leaves(value)

    entries = {}
    for name, value in described.items():
        try:
            # JSON has no infinity, so it becomes text.
            entries[name] = json.loads(json.dumps(value, default=plain), parse_constant=str)
        except TypeError as error:
            raise TypeError(
                f"{owner}.{name} cannot be saved with an experiment ({error}): use numbers, "
                "text, arrays or containers of them, and make a function a method"
            ) from None
    return entries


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
                "an arm's name must be text or a number, to be saved: name the arms, and look "
                f"them up by name; got {label!r:.80}"
            )
        require(label not in seen, f"the arm {label!r} is named twice: give each its own name")
        seen.add(label)
    return labels
