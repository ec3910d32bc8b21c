"""The numbers in a policy's or a bandit's fields, and the batch that they make."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbai.core.checks import as_numbers, require, require_whole
from jaxbai.numerics.arrays import Array, namespace
from jaxbai.numerics.limits import MAX_COUNT
from jaxbai.numerics.tree import Spec, T, Tree, field_specs, leaf_specs, map_with_specs


class Input(NamedTuple):
    """One of a user's numbers. Its axes are a batch, but for the last if it is `per_arm`."""

    value: Array
    per_arm: bool = False

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return np.shape(self.value)[:-1] if self.per_arm else np.shape(self.value)


def convert_fields(tree: Tree, dtype: type | None = None) -> None:
    """Turn a new tree's lists of numbers into arrays, and refuse what is no number."""

    def convert(name: str, value: Any) -> Any:
        if isinstance(value, str) or callable(value):
            raise TypeError(
                f"{name} must be a number or an array of numbers, "
                f"unless declared with jb.field(static=True); got {value!r}"
            )
        return value if isinstance(value, int | float) else as_numbers(name, value, dtype)

    for name, spec in field_specs(type(tree)).items():
        value = getattr(tree, name)
        if spec.get("static") or spec.get("note") or value is None or isinstance(value, Tree):
            continue
        if spec.get("table"):
            parts, structure = jax.tree.flatten(value, is_leaf=_is_list_of_numbers)
            parts = [np.asarray(part) if isinstance(part, list) else part for part in parts]
            vars(tree)[name] = jax.tree.unflatten(structure, parts)
        else:
            vars(tree)[name] = convert(name, value)


def _is_list_of_numbers(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(entry, int | float | np.number) or _is_list_of_numbers(entry) for entry in value
    )


def check_minimums(tree: Tree) -> None:
    for name, spec in field_specs(type(tree)).items():
        if (minimum := spec.get("minimum")) is not None:
            for value in jax.tree.leaves(getattr(tree, name)):
                holds = (value >= minimum) & (value < np.inf)
                require(holds, f"{name} must be finite and at least {minimum:g}", value)


def field_inputs(tree: Tree, n_arms: int) -> dict[str, Input]:
    """A tree's numbers by name, tables aside."""
    inputs: dict[str, Input] = {}
    for spec, value in zip(leaf_specs(tree), jax.tree.leaves(tree), strict=True):
        name, shape = spec["name"].lstrip("_"), np.shape(value)
        if "table" in spec:
            continue
        if "per_arm" in spec and shape[-1:] not in ((1,), (n_arms,)):
            raise ValueError(f"{name} must end in an axis of {n_arms} arms; got shape {shape}")
        inputs[f"{name}_{len(inputs)}" if name in inputs else name] = Input(
            value, "per_arm" in spec
        )
    return inputs


def batch_shape(spec: Spec, leaf: Array) -> tuple[int, ...]:
    return () if "table" in spec else Input(leaf, "per_arm" in spec).batch_shape


def to_device_types(tree: T) -> T:
    """Counts as exact int32, and other numbers as JAX's default float."""

    def convert(spec: Spec, leaf: Array) -> Array:
        leaf = namespace(leaf).asarray(leaf)
        if spec.get("rounds"):
            require_whole(spec["name"], leaf, 0, MAX_COUNT - 1)
            return leaf.astype(np.int32)
        if leaf.dtype.kind == "i":
            require(abs(leaf) <= MAX_COUNT, f"{spec['name']} must fit in 32 bits", leaf)
            return leaf.astype(np.int32)
        return leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype))

    return map_with_specs(convert, tree)
