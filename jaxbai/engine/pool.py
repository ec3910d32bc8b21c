"""The compiled side of `run`: a store of runs, stepped a tile at a time.

A tile gathers runs from a queue and steps them until its idle slots have wasted as much as a
regrouping costs. It writes them back, and the unfinished ones queue again. Runs that have dropped
most of their arms leave the queue, for tiles that hold fewer arms.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbai.engine import noise
from jaxbai.engine.lanes import over_lanes
from jaxbai.engine.step import Run, Setup, begin, seat
from jaxbai.engine.tile import Tile, Tiling
from jaxbai.policies.base import IN_BOUNDS
from jaxbai.tree import Array, T, map_with_specs

_REGROUPING_STEPS = 5  # what writing a run back and gathering it again costs


class Store(NamedTuple):
    """A chunk of runs, on the last axis of every array.

    Attributes:
        runs: Each run's progress, over all its arms.
        instance, keys: Which run it is.
        needed: How many arms it still needs a tile to hold; 0 once it has ended.
        arms: Its arms, with the needed ones first; None where tiles never narrow.
    """

    runs: Run
    instance: Array
    keys: noise.RunKey
    needed: Array
    arms: Array


class Queue(NamedTuple):
    """A ring of positions in the store, whose size is a power of two."""

    ring: Array
    head: Array
    length: Array


def open_store(
    setups: Setup, key: Array, instance: Array, seed: Array, *, keep_pulls: bool, tiling: Tiling
) -> Store:
    """Begin the given runs. `tiling` is the widest that they will meet."""

    def begin_run(setup: Setup, key: Array, seed: Array) -> tuple[Run, noise.RunKey]:
        run_key = noise.run_key(key, seed)
        return begin(seat(setup, run_key), keep_pulls), run_key

    size = len(seed)
    runs, keys = over_lanes(begin_run, size)(_gather(setups, instance), key, seed)
    arms = jnp.zeros((tiling.floor, size), jnp.int32) if tiling.floor else None
    return Store(runs, instance, keys, jnp.full(size, tiling.width, jnp.int32), arms)


def work(
    setups: Setup, store: Store, queue: Queue, budget: Array, *, tiling: Tiling
) -> tuple[Store, Queue]:
    """Step the queued runs until none belongs in this tiling, or `budget` blocks have run."""
    lane = jnp.arange(tiling.lanes, dtype=jnp.int32)
    size = len(queue.ring)
    narrowed = tiling.width < setups.problem.n_arms
    # The share of a step that a narrower tile would save; a run's own part costs about two arms.
    saving = (tiling.width - tiling.floor) / (tiling.width + 2)

    def belongs(needed: Array) -> Array:
        return (needed > tiling.floor) & (needed <= tiling.width)

    def step_tile(tile: Tile, runs: Run, others_wait: Array, budget: Array) -> Any:
        def advance(carry: Any) -> Any:
            runs, _, wasted, budget, _ = carry
            runs, needed = tile.advance(runs)
            running = (needed > 0) & (needed <= tiling.width)
            waste = jnp.where(running, jnp.where(belongs(needed), 0, np.float32(saving)), 1)
            wasted += waste.mean() * tiling.block
            most = jnp.where(running, needed, 0).max()
            regroup = (wasted >= _REGROUPING_STEPS) & (others_wait | ~belongs(most))
            return runs, needed, wasted, budget - 1, (most > 0) & ~regroup & (budget > 1)

        start = (runs, jnp.zeros_like(lane), jnp.float32(0), budget, True)
        runs, needed, _, budget, _ = lax.while_loop(lambda carry: carry[-1], advance, start)
        return runs, needed, budget

    def visit(carry: tuple[Store, Queue, Array]) -> tuple[Store, Queue, Array]:
        store, (ring, head, length), budget = carry
        taken = jnp.minimum(length, tiling.lanes)
        # Spare lanes shadow the last run, and are not written back.
        places = ring.at[(head + jnp.minimum(lane, taken - 1)) & (size - 1)].get(**IN_BOUNDS)
        targets = jnp.where(lane < taken, places, size)
        arms = _columns(store.arms, places, tiling.width) if narrowed else None
        instance, keys = _gather((store.instance, store.keys), places)
        tile = Tile(_gather(setups, instance, arms), keys, arms, tiling)

        runs = _gather(store.runs, places, arms)
        runs, needed, budget = step_tile(tile, runs, length > taken, budget)

        store = store._replace(
            runs=_scatter(store.runs, runs, targets, arms),
            needed=_set(store.needed, targets, needed),
        )
        if tiling.floor:
            store = store._replace(arms=_set(store.arms, (tile.ranks(runs), targets), tile.arms))
        again = belongs(needed) & (lane < taken)
        count = jnp.cumsum(again, dtype=jnp.int32)
        ring = _set(ring, jnp.where(again, (head + length + count - 1) & (size - 1), size), places)
        return store, Queue(ring, (head + taken) & (size - 1), length - taken + count[-1]), budget

    if size == tiling.lanes and not (narrowed or tiling.floor):
        # One tile is the whole store. With nothing to move, it compiles in half the time.
        tile = Tile(_gather(setups, store.instance), store.keys, None, tiling)
        runs, needed, _ = step_tile(tile, store.runs, False, budget)
        return store._replace(runs=runs, needed=needed), queue._replace(length=needed.max())

    store, queue, _ = lax.while_loop(
        lambda carry: (carry[1].length > 0) & (carry[2] > 0), visit, (store, queue, budget)
    )
    return store, queue


def _gather(tree: T, places: Array, arms: Array = None) -> T:
    """The given columns of each leaf that has several, and the given arms of per-arm leaves."""

    def gather(spec: dict[str, Any], leaf: Array) -> Array:
        shared = leaf.shape[-1] == 1
        if arms is not None and spec.get("per_arm") and leaf.shape[-2] > 1:
            return leaf.at[..., arms, 0 if shared else places].get(**IN_BOUNDS)
        return leaf if shared else leaf.at[_elements(leaf.shape, places)].get(**IN_BOUNDS)

    return map_with_specs(gather, tree)


def _scatter(tree: T, tile: T, targets: Array, arms: Array) -> T:
    def scatter(spec: dict[str, Any], leaf: Array, values: Array) -> Array:
        if arms is not None and spec.get("per_arm"):
            return _set(leaf, (..., arms, targets), values)
        return _set(leaf, _elements(leaf.shape, targets), values)

    return map_with_specs(scatter, tree, tile)


def _columns(array: Array, places: Array, rows: int) -> Array:
    return array.at[_elements((rows, -1), places)].get(**IN_BOUNDS)


def _elements(shape: tuple[int, ...], places: Array) -> tuple[Array, ...]:
    """Index whole columns element by element, or XLA transposes the store to reach them."""
    return jnp.ix_(*(jnp.arange(size, dtype=jnp.int32) for size in shape[:-1]), places)


def _set(array: Array, index: Any, values: Array) -> Array:
    return array.at[index].set(values, mode="drop", wrap_negative_indices=False)
