"""Where a run is kept: in a lane of a tile, or between tiles in a row of the store."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxbai.core.run import Run
from jaxbai.engine.moving import LaneSet, Link
from jaxbai.engine.tile import Tiling
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import where
from jaxbai.numerics.tree import Spec, T, leaf_specs, map_with_specs


class Store(NamedTuple):
    """A chunk of runs, on the first axis of every array.

    Attributes:
        runs: Each run's progress when it last left a tile, over all its arms.
        needed: The arms that it needs; 0 before it first leaves one, and once it has ended.
        arms: Those arms in order, and after them, over and over, one that it does not need.

    Where there is only one width of tile, `arms` and the runs' states are None.
    """

    runs: Run
    needed: Array
    arms: Array | None


class Held(NamedTuple):
    """What a tile's lanes hold, on the last axis of every array.

    Attributes:
        taken, places: Whether a lane has a run, and where in the store that belongs.
        runs, needed: As in the store.
        arms: The arm in each slot; None in the widest tile.
        in_play: Which slots the next step pulls; None in the narrowest tile.
    """

    taken: Array
    places: Array
    runs: Run
    needed: Array
    arms: Array | None
    in_play: Array | None


def empty_store(run: Run, size: int, tilings: Sequence[Tiling]) -> Store:
    """A store for runs shaped like this one."""
    floor = tilings[0].floor
    return Store(
        jax.tree.map(
            lambda leaf: jnp.zeros((size, *leaf.shape), leaf.dtype),
            run if floor else run.replace(states=None),
        ),
        jnp.zeros(size, jnp.int32),
        jnp.zeros((size, floor), jnp.int32) if floor else None,
    )


def empty_tile(run: Run, tiling: Tiling, widest: bool) -> Held:
    def empty(spec: Spec, leaf: Array) -> Array:
        shape = (*leaf.shape[:-1], tiling.width) if _has_arms(spec, leaf) else leaf.shape
        return jnp.zeros((*shape, tiling.lanes), leaf.dtype)

    lanes, slots = (tiling.lanes,), (tiling.width, tiling.lanes)
    return Held(
        taken=jnp.zeros(lanes, bool),
        places=jnp.zeros(lanes, jnp.int32),
        runs=map_with_specs(empty, run),
        needed=jnp.zeros(lanes, jnp.int32),
        arms=None if widest else jnp.zeros(slots, jnp.int32),
        in_play=jnp.zeros(slots, bool) if tiling.floor else None,
    )


def release(store: Store, held: Held, leaving: LaneSet, some_go_on: bool) -> Store:
    """Write these lanes' runs to the store. Only one that goes on needs its state kept."""
    stored, in_tile = ((place.runs.replace(states=None), place.needed) for place in (store, held))
    runs, needed = _like(stored, leaving.save(_links(stored, in_tile, held.arms), held.places))
    state, arms = store.runs.states, store.arms
    if some_go_on:
        going_on = leaving.only(held.needed > 0)
        links = _links(state, held.runs.states, held.arms)
        state = _like(state, going_on.save(links, held.places))
        if arms is not None and held.in_play is not None:
            arms = _with_arms_in_play(arms, held, held.in_play, going_on)
    return Store(runs.replace(states=state), needed, arms)


def resume(store: Store, held: Held, entering: LaneSet) -> Held:
    """Read these lanes' runs from the store."""
    arms = held.arms
    if arms is not None and store.arms is not None:
        [arms] = entering.load([Link(store.arms, arms)], held.places)
    runs = entering.load(_links(store.runs, held.runs, arms), held.places)
    return held._replace(runs=_like(held.runs, runs), arms=arms)


def _with_arms_in_play(arms: Array, held: Held, in_play: Array, lanes: LaneSet) -> Array:
    in_tile = lax.broadcasted_iota(jnp.int32, in_play.shape, 0) if held.arms is None else held.arms
    idle = jnp.broadcast_to(where(in_play, 0, in_tile).max(0), (arms.shape[1], in_tile.shape[1]))
    [arms] = lanes.save([Link(arms, idle)], held.places)
    return lanes.save_some(Link(arms, in_tile), in_play, held.places)


def _links(stored: Any, in_tile: Any, arms: Array | None) -> list[Link]:
    leaves = zip(leaf_specs(stored), *map(jax.tree.leaves, (stored, in_tile)), strict=True)
    return [
        Link(rows, lanes, arms if _has_arms(spec, rows) else None) for spec, rows, lanes in leaves
    ]


def _has_arms(spec: Spec, leaf: Array) -> bool:
    return "per_arm" in spec and leaf.shape[-1] > 1


def _like(tree: T, leaves: list[Array]) -> T:
    return jax.tree.unflatten(jax.tree.structure(tree), leaves)
