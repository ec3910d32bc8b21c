"""Which path a job takes, and in what sizes. It depends on shapes and types alone."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, subjaxprs

from jaxbai.core.fields import batch_shape, to_device_types
from jaxbai.core.run import Run, Setup, begin, step_alone
from jaxbai.engine.backend import Backend
from jaxbai.engine.cpu.backend import OneKernelCpu, OneKernelSerial, VectorisedCpu
from jaxbai.engine.serial import Serial
from jaxbai.engine.tile import Narrowing, Tiling
from jaxbai.numerics.arrays import Array, HostArray, PyTree
from jaxbai.numerics.tree import Spec, map_with_specs

Signature: TypeAlias = tuple[Any, tuple[tuple[tuple[int, ...], Any], ...]]

_SERIAL = frozenset({"while", "pure_callback", "ffi_call"})  # and whatever has side effects


class Layout(NamedTuple):
    """How many runs a device's store holds, and the tilings that step them, widest first.

    `obstacle` is the operation that rules out a faster back end, if one does.
    """

    size: int
    tilings: tuple[Tiling, ...]
    obstacle: str | None = None

    @property
    def backend(self) -> Backend:
        return self.tilings[0].backend


def choose_layout(setups: Setup, n_runs: int, on_cpu: bool, narrowing: Narrowing | None) -> Layout:
    backend, obstacle = _fastest_backend(signature(setups), on_cpu)
    run = run_shapes(signature(setups))
    size = backend.store_size(n_runs, sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(run)))
    widths = [setups.problem.n_arms]
    if narrowing is not None and not isinstance(backend, Serial):
        widths = _widths(setups.problem.n_arms, n_runs)
    tilings = (
        Tiling(
            width,
            floor,
            backend.lanes(width, size),
            backend.block(width, floor > 0),
            backend,
            narrowing if len(widths) > 1 else None,
        )
        for width, floor in zip(widths, [*widths[1:], 0], strict=True)
    )
    return Layout(size, tuple(tilings), obstacle)


def _widths(n_arms: int, n_runs: int) -> list[int]:
    """Each width is a compilation, which a small job on few arms would never earn back."""
    if n_runs < (1 if n_arms > 48 else 2**11 if n_arms > 16 else 2**15):
        return [n_arms]
    count = min(4, round(math.log(n_arms / 2, 2.4)))
    steps = (2 * (n_arms / 2) ** (index / count) for index in reversed(range(count)))
    # Past a few vectors, a width is a whole number of them.
    return [n_arms, *(32 * round(width / 32) if width > 128 else round(width) for width in steps)]


def signature(tree: PyTree) -> Signature:
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)


def one_instance(signature: Signature) -> PyTree:
    """The shapes of the leaves, without their axis of instances."""
    structure, leaves = signature
    return jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(s[:-1], d) for s, d in leaves])


def run_shapes(setups: Signature) -> Run:
    return _trace_step(setups, jax.enable_x64.value)[0]


def _fastest_backend(setups: Signature, on_cpu: bool) -> tuple[Backend, str | None]:
    _, needs_serial, needs_scheduling = _trace_step(setups, jax.enable_x64.value)
    if needs_serial:
        only_loops = needs_serial == "while" and not needs_scheduling
        return OneKernelSerial() if only_loops else Serial(), needs_serial
    if not on_cpu:
        return Backend(), None
    return (VectorisedCpu(), needs_scheduling) if needs_scheduling else (OneKernelCpu(), None)


@lru_cache(maxsize=128)
def _trace_step(setups: Signature, x64: bool) -> tuple[Run, str | None, str | None]:
    """A run's shapes, and the `_obstacles` in its step."""

    def first_step(setup: Setup) -> Run:
        setup = setup.in_run((jax.numpy.uint32(0), jax.numpy.uint32(0)))
        return step_alone(setup, begin(setup))[0]

    arguments = one_instance(setups)
    program, run = jax.make_jaxpr(first_step, return_shape=True)(arguments)
    return run, *_obstacles(program.jaxpr, (arguments, run))


def in_one_kernel_if_possible(loop: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """Call a loop over one run's steps, whose last argument is a count."""
    loop = jax.jit(loop, inline=True)  # So it is traced once.
    serial, scheduled = _obstacles(jax.make_jaxpr(loop)(*arguments).jaxpr, arguments)
    fits = serial == "while" and not scheduled and jax.default_backend() == "cpu"
    return (OneKernelSerial().kernel(loop) if fits else loop)(*arguments)


def _obstacles(program: Jaxpr, arrays: PyTree) -> tuple[str | None, str | None]:
    """An operation that needs `Serial`, and any other that fits no kernel."""
    equations = list(_equations(program))
    serial = [each.primitive.name for each in reversed(equations) if each.effects]
    serial += [each.primitive.name for each in equations if each.primitive.name in _SERIAL]
    scheduled = [each.primitive.name for each in equations if not OneKernelCpu.takes(each)]
    if serial:  # Run by run, a kernel can hold a loop, but not a scatter.
        scheduled = [name for name in scheduled if name != "while"]
        scheduled += [each.primitive.name for each in equations if each.primitive.name == "scatter"]
    if any(0 in np.shape(leaf) for leaf in jax.tree.leaves(arrays)):
        scheduled.append("an empty array")
    return next(iter(serial), None), next(iter(scheduled), None)


def _equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    yield from jaxpr.eqns
    for inner in subjaxprs(jaxpr):
        yield from _equations(inner)


def instances_last(setup: Setup, shape: tuple[int, ...]) -> Setup:
    """Each leaf with the batch flattened onto its last axis, of length 1 if it does not vary."""

    def flatten(spec: Spec, leaf: Array) -> HostArray:
        batch = batch_shape(spec, leaf)
        core = leaf.shape[len(batch) :]
        rows = np.broadcast_to(leaf, (*shape, *core)) if batch else np.asarray(leaf)[None]
        return np.moveaxis(rows.reshape(math.prod(shape) if batch else 1, *core), 0, -1)

    return map_with_specs(flatten, to_device_types(setup))
