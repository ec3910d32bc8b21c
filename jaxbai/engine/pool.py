"""The compiled side of `run`: a queue of runs, passed through one tile.

A run keeps its lane until it ends or needs a tile of another width. It is then written to the
store, and the next in the queue takes the lane.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax

from jaxbai.core.run import Setup
from jaxbai.engine.store import Held, Store, release, resume
from jaxbai.engine.tile import Tile, Tiling
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import choose, where
from jaxbai.numerics.indexing import IN_BOUNDS
from jaxbai.numerics.tree import Spec, map_with_specs


class Queue(NamedTuple):
    """Runs that wait for a tile.

    Attributes:
        places, length: They are at the first `length` of these places in the store.
        started: Whether they have been in a tile before.
        instance, seed: Who is at each place of the store.
    """

    places: Array
    length: Array
    started: Array
    instance: Array
    seed: Array


class Pool(NamedTuple):
    """A tile at work. `head` is how many runs it has taken from the queue."""

    store: Store
    held: Held
    head: Array


def work(
    setups: Setup, key: Array, pool: Pool, queue: Queue, budget: Array, *, tiling: Tiling
) -> Pool:
    """Step the queued runs until all have left, or about `budget` blocks have run.

    While runs remain, some lane is taken.
    """
    widest, may_widen = pool.held.arms is None, tiling.may_widen
    # What cannot happen is not compiled.
    some_go_on = tiling.floor > 0 or (may_widen and not widest)
    some_resume = not widest or (may_widen and tiling.floor > 0)

    def turn(carry: tuple[Pool, Array, Array]) -> tuple[Pool, Array, Array]:
        (store, held, head), budget, _ = carry
        stays = held.taken & tiling.suits(held.needed)
        vacant, vacant_before = tiling.backend.lane_set.numbered(~stays)
        store = release(store, held, vacant.only(held.taken), some_go_on)

        position = head + vacant_before
        enters = ~stays & (position < queue.length)
        position = jnp.minimum(position, queue.length - 1)
        places = where(enters, queue.places.at[position].get(mode="clip"), held.places)
        held = held._replace(taken=stays | enters, places=places)
        head += enters.sum(dtype=jnp.int32)
        if some_resume:
            held = resume(store, held, vacant.only(enters & queue.started))

        instance, seed = (who.at[places].get(**IN_BOUNDS) for who in (queue.instance, queue.seed))
        own_setups = _own_setups(setups, instance, held.arms)
        tile, runs = Tile(own_setups, key, seed, held.arms, tiling), held.runs
        if widest:
            runs = choose(enters & ~queue.started, tile.begin(), runs)
        others_wait = head < queue.length
        runs, needed, budget = tile.advance_until_idle(runs, held.taken, others_wait, budget)
        in_play = tile.in_play(runs) if tiling.floor else None
        held = held._replace(runs=runs, needed=needed, in_play=in_play)
        return Pool(store, held, head), budget, held.taken.any() & (budget > 0)

    return lax.while_loop(lambda carry: carry[-1], turn, (pool, budget, jnp.bool_(True)))[0]


def _own_setups(setups: Setup, instance: Array, arms: Array | None) -> Setup:
    """Each lane's instance, and of per-arm arrays the given arms."""

    def gather(spec: Spec, leaf: Array) -> Array:
        shared = leaf.shape[-1] == 1
        if arms is not None and spec.get("per_arm") and leaf.shape[-2] > 1:
            return leaf.at[..., arms, 0 if shared else instance].get(**IN_BOUNDS)
        # Element by element, or XLA transposes the whole array to reach its columns.
        rows = (jnp.arange(size, dtype=jnp.int32) for size in leaf.shape[:-1])
        return leaf if shared else leaf.at[jnp.ix_(*rows, instance)].get(**IN_BOUNDS)

    return map_with_specs(gather, setups)
