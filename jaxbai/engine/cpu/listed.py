"""Inside one kernel, a plain loop visits only the lanes that move."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import jax.numpy as jnp

from jaxbai.engine.cpu.bits import as_bits, each_set
from jaxbai.engine.cpu.xla import at, put
from jaxbai.engine.moving import Link
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import loop

_AT_ONCE = 4  # XLA makes no single kernel of a loop that touches more large arrays.


class ListedLanes(NamedTuple):
    """A `LaneSet`, as the first `length` entries of a list."""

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

            if columns is None:
                return write(all_rows, (lane,), ())

            def write_entry(slot: Array, all_rows: list[Array]) -> list[Array]:
                return write(all_rows, (slot, lane), at(columns, slot, lane)[0])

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
