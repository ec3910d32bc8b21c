"""From a user's arguments to a checked batch of instances."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbai.core.bandit import Bandit
from jaxbai.core.checks import MAX_COUNT, as_numbers, broadcast_batches, require, require_whole
from jaxbai.core.policy import Policy
from jaxbai.core.problem import Problem
from jaxbai.core.step import Setup
from jaxbai.numerics.arrays import Array, namespace
from jaxbai.numerics.tree import leaf_specs, map_with_specs

DEFAULT_MAX_SAMPLES = 10**7


class Job(NamedTuple):
    """A batch of instances, each with its policy and settings.

    Attributes:
        setup: Arrays with their own batch axes, in full precision.
        shape: The batch shape that they broadcast to.
        inputs: The user's arguments by name, each with whether it ends in an arm axis.
    """

    setup: Setup
    shape: tuple[int, ...]
    inputs: dict[str, tuple[Array, bool]]

    @property
    def acceptable(self) -> Array:
        """Which arms count as a right answer."""
        # The slack keeps 0.8 − 0.7 within an epsilon of 0.1.
        return self.setup.bandit.gaps <= self.setup.problem.epsilon[..., None] * (1 + 1e-6)

    def varied(self, batch: tuple[int, ...]) -> dict[str, Array]:
        """The inputs that have batch axes, over the whole batch. Per-arm ones keep their axis."""
        varied = {}
        for name, (value, per_arm) in self.inputs.items():
            if per_arm and value.shape[-1] == 1:
                value, per_arm = value[..., 0], False
            if own := batch_shape(value, per_arm):
                varied[name] = np.broadcast_to(value, (*batch, *value.shape[len(own) :]))
                if per_arm and name.endswith("means"):
                    varied["gap"] = np.broadcast_to(self.setup.bandit.gap, batch)
        return varied


def make_job(
    policy: Policy,
    bandit: Bandit,
    delta: Array,
    epsilon: Array,
    sample_cost: Array,
    max_samples: Array = None,
) -> Job:
    """Check the arguments against each other, and fill in the policy's defaults."""
    if not isinstance(bandit, Bandit):
        raise TypeError(f"bandit must be one such as jb.Gaussian(means); got {bandit!r:.80}")
    bandit.check()
    problem = Problem.of(
        bandit.n_arms, bandit.told_rewards, bandit.costs, delta, epsilon, sample_cost
    )
    cap = as_numbers(
        "max_samples", DEFAULT_MAX_SAMPLES if max_samples is None else max_samples, None
    )
    require_whole("max_samples", cap, 1)

    settings = {name: getattr(problem, name) for name in ("delta", "epsilon", "sample_cost")}
    inputs = bandit.inputs()
    inputs |= {name: (value, False) for name, value in (settings | {"max_samples": cap}).items()}
    for name, entry in policy_inputs(policy, bandit.n_arms).items():
        inputs[f"policy_{name}" if name in inputs or name == "gap" else name] = entry
    shape = broadcast_batches({name: batch_shape(*entry) for name, entry in inputs.items()})
    require(0 not in shape, f"the batch is empty: its shape is {shape}")

    if max_samples is None:
        require(
            (bandit.gap > 0) | (problem.epsilon > 0),
            "two arms tie for best, so no run can be expected to stop: "
            "give epsilon > 0, or max_samples to cut the runs off",
        )
    policy.check(problem)
    return Job(Setup(policy.prepare(problem), bandit, problem, cap), shape, inputs)


def policy_inputs(policy: Policy, n_arms: int) -> dict[str, tuple[Array, bool]]:
    """A policy's numbers by name, each with whether it ends in an arm axis."""
    if not isinstance(policy, Policy):
        raise TypeError(f"policy must be a jb.Policy, such as jb.PSWSE(); got {policy!r:.80}")
    inputs: dict[str, tuple[Array, bool]] = {}
    for spec, value in zip(leaf_specs(policy), jax.tree.leaves(policy), strict=True):
        name, shape = spec["name"], np.shape(value)
        if "per_arm" in spec and shape[-1:] not in ((1,), (n_arms,)):
            raise ValueError(f"{name} must end in an axis of {n_arms} arms; got shape {shape}")
        inputs[f"{name}_{len(inputs)}" if name in inputs else name] = (value, "per_arm" in spec)
    return inputs


def batch_shape(value: Array, per_arm: bool) -> tuple[int, ...]:
    return np.shape(value)[:-1] if per_arm else np.shape(value)


def to_device_types(tree: Any) -> Any:
    """Counts as exact int32, and other numbers as JAX's default float."""

    def convert(spec: dict[str, Any], leaf: Array) -> Array:
        xp = namespace(leaf)
        leaf = xp.asarray(leaf)
        if spec.get("rounds") or spec["name"] == "max_samples":
            require_whole(spec["name"], leaf, 0, MAX_COUNT - 1)
            return leaf.astype(np.int32)
        if leaf.dtype.kind == "i":
            require(abs(leaf) <= MAX_COUNT, f"{spec['name']} must fit in 32 bits", leaf)
            return leaf.astype(np.int32)
        return leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype))

    return map_with_specs(convert, tree)


def instances_last(tree: Any, shape: tuple[int, ...]) -> Any:
    """Each leaf with the batch flattened onto its last axis, of length 1 if it does not vary."""

    def flatten(spec: dict[str, Any], leaf: Array) -> Array:
        batch = () if "table" in spec else batch_shape(leaf, "per_arm" in spec)
        core = leaf.shape[len(batch) :]
        if batch:
            leaf = np.broadcast_to(leaf, (*shape, *core))
        return leaf.reshape(-1, *core).T

    return map_with_specs(flatten, tree)
