"""The compiled side of `run`: a queue of runs, passed through one tile.

A run keeps its lane until it ends, or has dropped so many arms that it belongs in a narrower tile.
It is then written to the store, and the next in the queue takes the lane.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.engine import noise
from jaxbai.engine.cpu import Target
from jaxbai.engine.moving import Link, ListedLanes, MaskedLanes
from jaxbai.engine.step import Run, Setup, choose
from jaxbai.engine.tile import Tile, Tiling
from jaxbai.policies.base import IN_BOUNDS
from jaxbai.tree import Array, T, leaf_specs, map_with_specs

Lanes = ListedLanes | MaskedLanes
UNSTARTED = np.iinfo(np.int32).max


class Store(NamedTuple):
    """A chunk of runs, on the first axis of every array.

    Attributes:
        runs: Each run's progress when it last left a tile, over all its arms.
        needed: How many arms it needs a tile to hold: 0 once it has ended, or `UNSTARTED`.
        arms: Its arms, with the needed ones first; None where tiles never narrow.
    """

    runs: Run
    needed: Array
    arms: Array


def store_row(run: Run, widest: Tiling) -> Store:
    """The shapes of one run's place in a store."""
    # The last entry of `arms` takes those that no narrower tile has room for.
    arms = jax.ShapeDtypeStruct((widest.floor + 1,), np.int32) if widest.floor else None
    return Store(run, jax.ShapeDtypeStruct((), np.int32), arms)


class Queue(NamedTuple):
    """The first `length` of `places` in the store. `instance` and `seed` say who is at a place."""

    places: Array
    length: Array
    instance: Array
    seed: Array


class Seats(NamedTuple):
    """What the lanes hold.

    Attributes:
        taken, places: Whether a lane has a run, and where in the store that is.
        runs, needed: As in the store.
        arms: The arm in each slot; None in a tile that holds them all.
        in_play: Which slots the next step pulls; None in the narrowest tile.
    """

    taken: Array
    places: Array
    runs: Run
    needed: Array
    arms: Array
    in_play: Array


def work(
    setups: Setup, key: Array, store: Store, queue: Queue, budget: Array, *, tiling: Tiling
) -> Store:
    """Step the queued runs until none belongs in this tiling, or `budget` blocks have run."""
    kind = ListedLanes if tiling.target is Target.ONE_KERNEL else MaskedLanes

    def turn(carry: tuple[Store, Seats, Array, Array]) -> tuple[Store, Seats, Array, Array]:
        store, seats, head, budget = carry
        stays = seats.taken & tiling.suits(seats.needed) & (budget > 0)
        vacant, vacant_before = kind.numbered(~stays)
        store = _release(store, seats, vacant.only(seats.taken))

        position = head + vacant_before
        enters = ~stays & (position < queue.length[0]) & (budget > 0)
        places = jnp.where(enters, queue.places.at[position].get(mode="clip"), seats.places)
        head += enters.sum(dtype=jnp.int32)
        needed, instance, seed = (
            column.at[places].get(**IN_BOUNDS)
            for column in (store.needed, queue.instance, queue.seed)
        )
        seats = seats._replace(taken=stays | enters, places=places)
        runs, arms = _resume(store, seats, vacant.only(enters & (needed != UNSTARTED)))
        tile = Tile(_own_setups(setups, instance, arms), noise.run_key(key, seed), arms, tiling)
        if arms is None:
            runs = choose(enters & (needed == UNSTARTED), tile.begin(runs.pulls is not None), runs)

        others_wait = head < queue.length[0]
        runs, needed, budget = tile.advance_until_idle(runs, seats.taken, others_wait, budget)
        in_play = tile.in_play(runs) if tiling.floor else None
        return store, Seats(seats.taken, places, runs, needed, arms, in_play), head, budget

    def unfinished(carry: tuple[Store, Seats, Array, Array]) -> Array:
        _, seats, head, _ = carry
        return seats.taken.any() | ((head == 0) & (queue.length[0] > 0))

    seats = _empty_seats(store, tiling, setups.problem.n_arms)
    return lax.while_loop(unfinished, turn, (store, seats, jnp.int32(0), budget))[0]


def _empty_seats(store: Store, tiling: Tiling, n_arms: int) -> Seats:
    narrowed = tiling.width < n_arms

    def empty(spec: dict[str, Any], rows: Array) -> Array:
        row = rows.shape[1:]
        row = (*row[:-1], tiling.width) if narrowed and _has_arms(spec, rows) else row
        return jnp.zeros((*row, tiling.lanes), rows.dtype)

    zeros = jnp.zeros(tiling.lanes, jnp.int32)
    slots = jnp.zeros((tiling.width, tiling.lanes), jnp.int32)
    runs = map_with_specs(empty, store.runs)
    return Seats(
        zeros > 0,
        zeros,
        runs,
        zeros,
        slots if narrowed else None,
        slots > 0 if tiling.floor else None,
    )


def _release(store: Store, seats: Seats, leaving: Lanes) -> Store:
    outcomes = [(held.runs.replace(state=None), held.needed) for held in (store, seats)]
    runs, needed = _like(outcomes[0], leaving.save(_links(*outcomes, seats.arms), seats.places))

    # Only a run that goes on needs its state.
    links = _links(store.runs.state, seats.runs.state, seats.arms)
    if seats.in_play is not None:
        slots = jnp.arange(len(seats.in_play), dtype=jnp.int32)[:, None]
        before = leaving.count_before(seats.in_play)
        ranks = jnp.where(seats.in_play, before, before[-1] + seats.in_play[-1] + slots - before)
        held = jnp.broadcast_to(slots, ranks.shape) if seats.arms is None else seats.arms
        links.append(Link(store.arms, held, jnp.minimum(ranks, store.arms.shape[1] - 1)))
    saved = leaving.only(seats.needed > 0).save(links, seats.places)
    arms = store.arms if seats.in_play is None else saved.pop()
    return Store(runs.replace(state=_like(store.runs.state, saved)), needed, arms)


def _resume(store: Store, seats: Seats, resuming: Lanes) -> tuple[Run, Array]:
    arms = seats.arms
    if arms is not None:
        [arms] = resuming.load([Link(store.arms, arms)], seats.places)
    return _like(
        seats.runs, resuming.load(_links(store.runs, seats.runs, arms), seats.places)
    ), arms


def _links(stored: Any, held: Any, arms: Array) -> list[Link]:
    leaves = zip(leaf_specs(stored), *map(jax.tree.leaves, (stored, held)), strict=True)
    return [
        Link(rows, lanes, arms if _has_arms(spec, rows) else None) for spec, rows, lanes in leaves
    ]


def _has_arms(spec: dict[str, Any], rows: Array) -> bool:
    return "per_arm" in spec and rows.shape[-1] > 1


def _like(tree: T, leaves: list[Array]) -> T:
    return jax.tree.unflatten(jax.tree.structure(tree), leaves)


def _own_setups(setups: Setup, instance: Array, arms: Array) -> Setup:
    """Each lane's instance, and of per-arm arrays the given arms."""

    def gather(spec: dict[str, Any], leaf: Array) -> Array:
        shared = leaf.shape[-1] == 1
        if arms is not None and spec.get("per_arm") and leaf.shape[-2] > 1:
            return leaf.at[..., arms, 0 if shared else instance].get(**IN_BOUNDS)
        # Element by element, or XLA transposes the whole array to reach its columns.
        rows = (jnp.arange(size, dtype=jnp.int32) for size in leaf.shape[:-1])
        return leaf if shared else leaf.at[jnp.ix_(*rows, instance)].get(**IN_BOUNDS)

    return map_with_specs(gather, setups)
