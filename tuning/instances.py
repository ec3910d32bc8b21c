"""A job's batch on one axis."""

import jax.numpy as jnp
import numpy as np

from jaxbai.core.fields import batch_shape
from jaxbai.core.job import Job
from jaxbai.core.rng import key_words, run_key
from jaxbai.core.run import Setup
from jaxbai.numerics.arrays import Array, HostArray, PyTree, namespace
from jaxbai.numerics.tree import Spec, map_with_specs


def instances_first(setup: Setup, shape: tuple[int, ...]) -> Setup:
    """The batch flattened onto the first axis of all but tables. Tunable fields become real."""

    def flatten(spec: Spec, leaf: Array) -> Array:
        if "table" in spec:
            return leaf
        xp = namespace(leaf)
        leaf = xp.asarray(leaf, float if "tunable" in spec else None)
        if "rounds" in spec and "tunable" not in spec and xp is np and not (leaf % 1).any():
            leaf = leaf.astype(np.int32)
        core = leaf.shape[len(batch_shape(spec, leaf)) :]
        return xp.broadcast_to(leaf, (*shape, *core)).reshape(-1, *core)

    return map_with_specs(flatten, setup)


def take_instances(setups: Setup, indices: HostArray) -> Setup:
    return map_with_specs(lambda spec, leaf: leaf if "table" in spec else leaf[indices], setups)


def instance_axes(setups: Setup) -> PyTree:
    """`vmap`'s `in_axes` for `instances_first`."""
    return map_with_specs(lambda spec, _: None if "table" in spec else 0, setups)


def example_run(job: Job) -> Setup:
    """The first instance in the types of a run, for a policy's methods to be traced on."""

    def first(spec: Spec, leaf: Array) -> Array:
        entry = jnp.asarray(leaf)[(0,) * len(batch_shape(spec, leaf))]
        return entry.astype(jnp.int32) if "rounds" in spec else entry

    setup = map_with_specs(first, job.setup)
    return setup.in_run(run_key(key_words(0), jnp.uint32(0)))
