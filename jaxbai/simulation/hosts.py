"""Several processes under `jax.distributed`: each takes a range of the runs."""

import io
from collections.abc import Sequence

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from jaxbai.numerics.arrays import Array


def shares(runs: range) -> list[range]:
    """The runs of each process."""
    count = jax.process_count()
    return [runs[len(runs) * i // count : len(runs) * (i + 1) // count] for i in range(count)]


def own_share(runs: range) -> range:
    return shares(runs)[jax.process_index()]


def exchange(arrays: Sequence[Array]) -> list[Sequence[Array]]:
    """Every process's arrays, on every process. They travel as bytes, so float64 stays whole."""
    if jax.process_count() == 1:
        return [arrays]
    buffer = io.BytesIO()
    np.savez(buffer, *arrays)
    own = np.frombuffer(buffer.getvalue(), np.uint8)
    sizes = process_allgather(np.array([len(own)], np.uint32), tiled=True)
    # Rounding the size up lets later exchanges reuse the compiled one.
    padded = np.pad(own, (0, 2 ** int(sizes.max()).bit_length() - len(own)))
    parts = process_allgather(padded[None], tiled=True)
    return [
        list(np.load(io.BytesIO(part[:size].tobytes())).values())
        for part, size in zip(parts, sizes, strict=True)
    ]
