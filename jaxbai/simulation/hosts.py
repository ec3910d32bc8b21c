"""Several processes under `jax.distributed`: each takes a range of the runs."""

import io
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
from jax._src import distributed
from jax.experimental.multihost_utils import process_allgather

from jaxbai.numerics.arrays import HostArray
from jaxbai.simulation.fingerprint import differences, fingerprints

_LONGEST_WAIT_MS = 365 * 24 * 3600 * 1000  # JAX's heartbeats notice a process that has died.
_barriers = itertools.count()


def shares(runs: range) -> list[range]:
    """The runs of each process."""
    count = jax.process_count()
    return [runs[len(runs) * i // count : len(runs) * (i + 1) // count] for i in range(count)]


def own_share(runs: range) -> range:
    return shares(runs)[jax.process_index()]


def require_same_job(settings: Mapping[str, Any]) -> None:
    """Refuse, on every process, unless all were given these settings."""
    if jax.process_count() == 1:
        return
    first, *others = _exchange_json(fingerprints({**settings, "jaxbai version": version("jaxbai")}))
    for process, theirs in enumerate(others, 1):
        if names := differences(first, theirs):
            raise ValueError(
                f"processes 0 and {process} have different settings ({', '.join(names)}): "
                "make the same calls, in the same order, on every host"
            )


@contextmanager
def failing_together() -> Iterator[None]:
    """What one process refuses in this block, all do, so that none is left waiting for it."""
    try:
        yield
    except (ValueError, TypeError, OSError) as error:
        _exchange_json(str(error))
        raise
    for process, message in enumerate(_exchange_json(None)):
        if message is not None:
            raise ValueError(f"on process {process}, {message}")


def exchange(arrays: Sequence[HostArray]) -> list[Sequence[HostArray]]:
    """Every process's arrays, on every process. They travel as bytes, so float64 stays whole."""
    if jax.process_count() == 1:
        return [arrays]
    buffer = io.BytesIO()
    np.savez(buffer, *arrays)
    own = np.frombuffer(buffer.getvalue(), np.uint8)
    _wait_for_all()
    sizes = process_allgather(np.array([len(own)], np.uint32), tiled=True)
    # Rounding the size up lets later exchanges reuse the compiled one.
    padded = np.pad(own, (0, 2 ** int(sizes.max()).bit_length() - len(own)))
    parts = process_allgather(padded[None], tiled=True)
    return [
        list(np.load(io.BytesIO(part[:size].tobytes())).values())
        for part, size in zip(parts, sizes, strict=True)
    ]


def _exchange_json(value: Any) -> list[Any]:
    return [json.loads(text.item()) for (text,) in exchange([np.array(json.dumps(value))])]


def _wait_for_all() -> None:
    """A collective gives up on a late process. JAX has no public barrier that does not."""
    if client := distributed.global_state.client:
        client.wait_at_barrier(f"jaxbai {next(_barriers)}", _LONGEST_WAIT_MS)
