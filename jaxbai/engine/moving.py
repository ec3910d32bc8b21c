"""Moving runs between a store, with a row a run, and a tile, with a lane a run.

Inside one CPU kernel a plain loop visits only the lanes that move. Anywhere else a loop's turns
are dear, so all lanes move at once under a mask.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import lax

from jaxbai.engine.cpu import loop
from jaxbai.policies.base import IN_BOUNDS
from jaxbai.tree import Array


class Link(NamedTuple):
    """An array of the store, and its like in a tile.

    `columns` says which entries of a row's last axis each lane holds. None means the first ones.
    """

    rows: Array
    lanes: Array
    columns: Array = None

    def fetch(self, places: Array) -> Array:
        if self.columns is None:
            whole = self.rows.at[places, *map(slice, self.lanes.shape[:-1])].get(**IN_BOUNDS)
            return jnp.moveaxis(whole, 0, -1)
        entries = self.rows.at[places, ..., self.columns].get(**IN_BOUNDS)
        return jnp.moveaxis(entries, (0, 1), (-2, -1))


class MaskedLanes(NamedTuple):
    """Some of a tile's lanes. `places` is where in the store each lane's run is."""

    mask: Array

    @classmethod
    def numbered(cls, mask: Array) -> tuple[Self, Array]:
        """These lanes, and how many of them come before each lane."""
        return cls(mask), cls.count_before(mask)

    @staticmethod
    def count_before(mask: Array) -> Array:
        return jnp.cumsum(mask, axis=0, dtype=jnp.int32) - mask

    def only(self, mask: Array) -> Self:
        return self._replace(mask=self.mask & mask)

    def load(self, links: Sequence[Link], places: Array) -> list[Array]:
        return [jnp.where(self.mask, link.fetch(places), link.lanes) for link in links]

    def save(self, links: Sequence[Link], places: Array) -> list[Array]:
        def save(rows: Array, lanes: Array, columns: Array) -> Array:
            targets = jnp.where(self.mask, places, len(rows))
            if columns is None:
                return rows.at[targets].set(jnp.moveaxis(lanes, -1, 0), mode="drop")
            entries = jnp.moveaxis(lanes, (-2, -1), (0, 1))
            return rows.at[targets, ..., columns].set(entries, mode="drop")

        return [save(*link) for link in links]


class ListedLanes(NamedTuple):
    """The same, as the first `length` entries of a list."""

    listed: Array
    length: Array

    @classmethod
    def numbered(cls, mask: Array) -> tuple[Self, Array]:
        def note(lane: Array, carry: tuple[Self, Array]) -> tuple[Self, Array]:
            lanes, before = carry
            return lanes._offer(lane, mask), put(before, lanes.length[None], lane)

        blank = jnp.zeros(mask.shape, jnp.int32)
        return loop(len(mask), note, (cls(blank, jnp.int32(0)), blank))

    @staticmethod
    def count_before(mask: Array) -> Array:
        start = jnp.zeros(mask.shape[1:], jnp.int32)
        return lax.scan(lambda count, entry: (count + entry, count), start, mask)[1]

    def only(self, mask: Array) -> Self:
        empty = self._replace(length=jnp.int32(0))
        return self.each(lambda lane, kept: kept._offer(lane, mask), empty)

    def load(self, links: Sequence[Link], places: Array) -> list[Array]:
        def load(link: Link, lane: Array, lanes: Array) -> Array:
            own = link if link.columns is None else link._replace(columns=at(link.columns, lane))
            return put(lanes, own.fetch(at(places, lane)), lane)

        return self._move(load, links, [link.lanes for link in links])

    def save(self, links: Sequence[Link], places: Array) -> list[Array]:
        def save(link: Link, lane: Array, rows: Array) -> Array:
            place = at(places, lane)[0]
            if link.columns is None:
                return put(rows, jnp.moveaxis(at(link.lanes, lane), -1, 0), row=place)

            def save_entry(slot: Array, rows: Array) -> Array:
                entry = jnp.moveaxis(at(link.lanes, slot, lane), -1, 0)
                return put(rows, entry, at(link.columns, slot, lane)[0, 0], row=place)

            return loop(len(link.columns), save_entry, rows)

        return self._move(save, links, [link.rows for link in links])

    def _move(self, move: Callable[..., Array], links: Sequence[Link], targets: list[Array]) -> Any:
        # XLA makes no single kernel of a loop that is long and touches several large arrays.
        small = [index for index, link in enumerate(links) if link.rows.ndim == 1]
        groups = [[index] for index in range(len(links)) if index not in small]
        groups += [small[start : start + 4] for start in range(0, len(small), 4)]

        def turn(lane: Array, group: dict[int, Array]) -> dict[int, Array]:
            return {index: move(links[index], lane, target) for index, target in group.items()}

        moved: dict[int, Array] = {}
        for group in groups:
            moved |= self.each(turn, {index: targets[index] for index in group})
        return [moved[index] for index in range(len(links))]

    def each(self, body: Callable[[Array, Any], Any], carry: Any) -> Any:
        return loop(self.length, lambda n, carry: body(at(self.listed, n)[0], carry), carry)

    def _offer(self, lane: Array, mask: Array) -> Self:
        """Write the lane after the list, and count it in if the mask has it."""
        listed = put(self.listed, lane[None], self.length)
        return type(self)(listed, self.length + at(mask, lane)[0])


def at(x: Array, *last: Array) -> Array:
    """`x[..., *last]`, keeping those axes."""
    axes = x.ndim - len(last)
    # XLA clamps each index, which for an unsigned one takes half the instructions.
    start, sizes = map(jnp.uint32, (*[0] * axes, *last)), (*x.shape[:axes], *[1] * len(last))
    return lax.dynamic_slice(x, list(start), sizes, allow_negative_indices=False)


def put(x: Array, values: Array, *last: Array, row: Array = None) -> Array:
    """`x.at[row, ..., *last].set(values)`, for values that have all of its axes."""
    first = [] if row is None else [row]
    start = list(map(jnp.uint32, (*first, *[0] * (x.ndim - len(first) - len(last)), *last)))
    return lax.dynamic_update_slice(x, values, start, allow_negative_indices=False)
