"""Moving runs between a store, with a row a run, and a tile, with a lane a run.

Inside one CPU kernel a plain loop visits only the lanes that move. Anywhere else a loop's turns
are dear, so all lanes move at once under a mask.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import lax

from jaxbai.core.policy import IN_BOUNDS
from jaxbai.engine.cpu.bits import as_bits, each_set
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import loop

_AT_ONCE = 4  # XLA makes no single kernel of a loop that touches more large arrays.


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
        return cls(mask), _count_before(mask)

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

    def save_some(self, link: Link, chosen: Array, places: Array) -> Array:
        """Write each lane's chosen entries, in order, over the start of its row."""
        columns = jnp.where(chosen, _count_before(chosen), link.rows.shape[-1])
        return self.save([link._replace(columns=columns)], places)[0]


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

    def only(self, mask: Array) -> Self:
        empty = self._replace(length=jnp.int32(0))
        return self.each(lambda lane, kept: kept._offer(lane, mask), empty)

    def load(self, links: Sequence[Link], places: Array) -> list[Array]:
        def load(links: Sequence[Link], lane: Array, all_lanes: list[Array]) -> list[Array]:
            place, columns = at(places, lane), links[0].columns
            own = None if columns is None else at(columns, lane)
            return [
                put(lanes, link._replace(columns=own).fetch(place), lane)
                for link, lanes in zip(links, all_lanes, strict=True)
            ]

        return self._move(load, links, [link.lanes for link in links])

    def save(self, links: Sequence[Link], places: Array) -> list[Array]:
        def save(links: Sequence[Link], lane: Array, all_rows: list[Array]) -> list[Array]:
            place, columns = at(places, lane)[0], links[0].columns

            def write(all_rows: list[Array], source: Any, target: Any) -> list[Array]:
                return [
                    put(rows, jnp.moveaxis(at(link.lanes, *source), -1, 0), *target, row=place)
                    for link, rows in zip(links, all_rows, strict=True)
                ]

            def write_entry(slot: Array, all_rows: list[Array]) -> list[Array]:
                return write(all_rows, (slot, lane), at(columns, slot, lane)[0])

            if columns is None:
                return write(all_rows, (lane,), ())
            return loop(len(columns), write_entry, all_rows)

        return self._move(save, links, [link.rows for link in links])

    def save_some(self, link: Link, chosen: Array, places: Array) -> Array:
        words = as_bits(chosen)

        def save(lane: Array, rows: Array) -> Array:
            place = at(places, lane)[0]

            def save_entry(slot: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
                rows, count = carry
                return put(rows, at(link.lanes, slot, lane), count, row=place), count + 1

            return each_set(at(words, lane)[:, 0], save_entry, (rows, jnp.int32(0)))[0]

        return self.each(save, link.rows)

    def _move(self, move: Callable[..., Any], links: Sequence[Link], targets: list[Array]) -> Any:
        """A loop moves a few links at once, which have the same columns."""
        alike = defaultdict(list)
        for index, link in enumerate(links):
            alike[id(link.columns)].append(index)
        moved: dict[int, Array] = {}
        for indices in alike.values():
            for start in range(0, len(indices), _AT_ONCE):
                group = indices[start : start + _AT_ONCE]
                turn = partial(move, [links[index] for index in group])
                results = self.each(turn, [targets[index] for index in group])
                moved |= zip(group, results, strict=True)
        return [moved[index] for index in range(len(links))]

    def each(self, body: Callable[[Array, Any], Any], carry: Any) -> Any:
        return loop(self.length, lambda n, carry: body(at(self.listed, n)[0], carry), carry)

    def _offer(self, lane: Array, mask: Array) -> Self:
        """Write the lane after the list, and count it in if the mask has it."""
        listed = put(self.listed, lane[None], self.length)
        return type(self)(listed, self.length + at(mask, lane)[0])


def _count_before(mask: Array) -> Array:
    return jnp.cumsum(mask, axis=0, dtype=jnp.int32) - mask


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
