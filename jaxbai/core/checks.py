"""Checks on input: an error where values are known, a flag where they are traced."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

import jax.numpy as jnp
import numpy as np

from jaxbai.numerics.arrays import Array, HostArray, is_traced, namespace
from jaxbai.numerics.limits import MAX_ARMS, MAX_COUNT

_deferred: ContextVar[list[Array] | None] = ContextVar("deferred", default=None)


def require(holds: Any, message: str, value: Any = None) -> None:
    """Raise `ValueError(message)` unless `holds` everywhere, quoting the first `value` at fault.

    A traced condition cannot raise: `simulate` reports it as `Status.INVALID`.
    """
    if is_traced(holds):
        if (conditions := _deferred.get()) is not None:
            conditions.append(jnp.all(holds))
    elif not np.all(holds):
        if value is not None and not is_traced(value):
            holds, value = np.broadcast_arrays(holds, value)
            message = f"{message}; got {value[~holds][0].item()!r}"
        raise ValueError(message)


@contextmanager
def deferred_conditions() -> Iterator[list[Array]]:
    """Collect the traced conditions that `require` meets."""
    conditions: list[Array] = []
    token = _deferred.set(conditions)
    try:
        yield conditions
    finally:
        _deferred.reset(token)


def as_numbers(name: str, value: Any, dtype: type | None = float) -> Array:
    """`value` as an array of real numbers, in float64 unless it is traced."""
    if is_traced(value):
        return jnp.asarray(value, dtype)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of one length; got {value!r:.80}") from error
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number or an array of numbers; got {value!r:.80}")
    return cast(Array, np.array(array, dtype))  # The host's formulas are those of compiled code.


def as_arms(name: str, value: Any) -> Array:
    """`value` as an array whose last axis holds a sensible number of arms."""
    array = as_numbers(name, value)
    if array.ndim == 0 or not 2 <= array.shape[-1] <= MAX_ARMS:
        raise ValueError(
            f"{name} needs at least two arms, and at most {MAX_ARMS:,}, on its last axis; "
            f"got shape {array.shape}"
        )
    return array


def require_whole(name: str, value: Array | HostArray, low: int, high: int = MAX_COUNT - 1) -> None:
    # A traced int32 cannot be compared with a larger constant.
    top = min(high, np.iinfo(value.dtype).max) if value.dtype.kind in "iu" else float(high)
    require(
        (value == namespace(value).floor(value))
        & (value >= low)
        & (value <= value.dtype.type(top)),
        f"{name} must be a whole number from {low} to {high:,}",
        value,
    )


def broadcast_batches(shapes: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    """The common batch shape of named inputs."""
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listing = ", ".join(f"{name} {shape}" for name, shape in shapes.items() if shape)
        raise ValueError(
            f"batch shapes do not broadcast: {listing}. "
            "Give them one length to pair them up, or cross them with numpy.ix_"
        ) from None
