"""Moving runs between a store, with a row a run, and a tile, with a lane a run."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import jax.numpy as jnp

from jaxbai.numerics.arrays import Array
from jaxbai.numerics.indexing import IN_BOUNDS


class Link(NamedTuple):
    """An array of the store, and its like in a tile.

    `columns` says which entries of a row's last axis each lane holds. None means the first ones.
    """

    rows: Array
    lanes: Array
    columns: Array | None = None

    def fetch(self, places: Array) -> Array:
        if self.columns is None:
            whole = self.rows.at[places, *map(slice, self.lanes.shape[:-1])].get(**IN_BOUNDS)
            return jnp.moveaxis(whole, 0, -1)
        entries = self.rows.at[places, ..., self.columns].get(**IN_BOUNDS)
        return jnp.moveaxis(entries, (0, 1), (-2, -1))


class LaneSet(Protocol):
    """Some of a tile's lanes. `places` is where in the store each lane's run is."""

    @classmethod
    def numbered(cls, mask: Array) -> tuple[Self, Array]:
        """These lanes, and how many of them come before each lane."""

    def only(self, mask: Array) -> Self:
        """Those of them that the mask has."""

    def load(self, links: Sequence[Link], places: Array) -> list[Array]:
        """The tile's arrays, with these lanes read from the store."""

    def save(self, links: Sequence[Link], places: Array) -> list[Array]:
        """The store's arrays, with these lanes written to them."""

    def save_some(self, link: Link, chosen: Array, places: Array) -> Array:
        """Write each lane's chosen entries, in order, over the start of its row."""


class MaskedLanes(NamedTuple):
    """A `LaneSet` that moves all lanes at once, under a mask."""

    mask: Array

    @classmethod
    def numbered(cls, mask: Array) -> tuple[Self, Array]:
        return cls(mask), _count_before(mask)

    def only(self, mask: Array) -> Self:
        return self._replace(mask=self.mask & mask)

    def load(self, links: Sequence[Link], places: Array) -> list[Array]:
        return [jnp.where(self.mask, link.fetch(places), link.lanes) for link in links]

    def save(self, links: Sequence[Link], places: Array) -> list[Array]:
        def save(rows: Array, lanes: Array, columns: Array | None) -> Array:
            targets = jnp.where(self.mask, places, len(rows))
            if columns is None:
                return rows.at[targets].set(jnp.moveaxis(lanes, -1, 0), mode="drop")
            entries = jnp.moveaxis(lanes, (-2, -1), (0, 1))
            return rows.at[targets, ..., columns].set(entries, mode="drop")

        return [save(*link) for link in links]

    def save_some(self, link: Link, chosen: Array, places: Array) -> Array:
        columns = jnp.where(chosen, _count_before(chosen), link.rows.shape[-1])
        return self.save([link._replace(columns=columns)], places)[0]


def _count_before(mask: Array) -> Array:
    return jnp.cumsum(mask, axis=0, dtype=jnp.int32) - mask
