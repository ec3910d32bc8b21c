"""Where a run is kept: in a lane of a tile, or between tiles in a row of the store."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxbai.core.step import Run
from jaxbai.engine.moving import Link, ListedLanes, MaskedLanes
from jaxbai.engine.tile import Tiling
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import where
from jaxbai.numerics.tree import T, leaf_specs, map_with_specs

Lanes = ListedLanes | MaskedLanes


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
    arms: Array


class Seats(NamedTuple):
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
    arms: Array
    in_play: Array


def empty_store(run: Run, size: int, tilings: Sequence[Tiling]) -> Store:
    """A store for runs shaped like this one."""
    floor = tilings[0].floor
    return Store(
        jax.tree.map(
            lambda leaf: jnp.zeros((size, *leaf.shape), leaf.dtype),
            run if floor else run.replace(state=None),
        ),
        jnp.zeros(size, jnp.int32),
        jnp.zeros((size, floor), jnp.int32) if floor else None,
    )


def empty_seats(run: Run, tiling: Tiling, widest: bool) -> Seats:
    def empty(spec: dict[str, Any], leaf: Array) -> Array:
        shape = (*leaf.shape[:-1], tiling.width) if _has_arms(spec, leaf) else leaf.shape
        return jnp.zeros((*shape, tiling.lanes), leaf.dtype)

    lanes, slots = (tiling.lanes,), (tiling.width, tiling.lanes)
    return Seats(
        taken=jnp.zeros(lanes, bool),
        places=jnp.zeros(lanes, jnp.int32),
        runs=map_with_specs(empty, run),
        needed=jnp.zeros(lanes, jnp.int32),
        arms=None if widest else jnp.zeros(slots, jnp.int32),
        in_play=jnp.zeros(slots, bool) if tiling.floor else None,
    )


def release(store: Store, seats: Seats, leaving: Lanes, some_go_on: bool) -> Store:
    """Write these lanes' runs to the store. Only one that goes on needs its state kept."""
    stored, held = ((place.runs.replace(state=None), place.needed) for place in (store, seats))
    runs, needed = _like(stored, leaving.save(_links(stored, held, seats.arms), seats.places))
    state, arms = store.runs.state, store.arms
    if some_go_on:
        going_on = leaving.only(seats.needed > 0)
        links = _links(state, seats.runs.state, seats.arms)
        state = _like(state, going_on.save(links, seats.places))
        if seats.in_play is not None:
            arms = _with_arms_in_play(arms, seats, going_on)
    return Store(runs.replace(state=state), needed, arms)


def resume(store: Store, seats: Seats, entering: Lanes) -> Seats:
    """Read these lanes' runs from the store."""
    arms = seats.arms
    if arms is not None:
        [arms] = entering.load([Link(store.arms, arms)], seats.places)
    runs = entering.load(_links(store.runs, seats.runs, arms), seats.places)
    return seats._replace(runs=_like(seats.runs, runs), arms=arms)


def _with_arms_in_play(arms: Array, seats: Seats, lanes: Lanes) -> Array:
    in_play = seats.in_play
    held = lax.broadcasted_iota(jnp.int32, in_play.shape, 0) if seats.arms is None else seats.arms
    idle = jnp.broadcast_to(where(in_play, 0, held).max(0), (arms.shape[1], held.shape[1]))
    [arms] = lanes.save([Link(arms, idle)], seats.places)
    return lanes.save_some(Link(arms, held), in_play, seats.places)


def _links(stored: Any, held: Any, arms: Array) -> list[Link]:
    leaves = zip(leaf_specs(stored), *map(jax.tree.leaves, (stored, held)), strict=True)
    return [
        Link(rows, lanes, arms if _has_arms(spec, rows) else None) for spec, rows, lanes in leaves
    ]


def _has_arms(spec: dict[str, Any], leaf: Array) -> bool:
    return "per_arm" in spec and leaf.shape[-1] > 1


def _like(tree: T, leaves: list[Array]) -> T:
    return jax.tree.unflatten(jax.tree.structure(tree), leaves)
