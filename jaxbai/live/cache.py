"""A policy's state as bytes, which spare a process the replay of a long log."""

import hashlib
import json
import math
from functools import cache
from pathlib import Path

import jax
import numpy as np

from jaxbai.live.config import ExperimentConfig
from jaxbai.live.stepper import Snapshot


def code_version(config: ExperimentConfig) -> str | None:
    """A state serves only the code that made it. None if some of that code is the user's."""
    if '"type": "custom ' in json.dumps(config.description["policy"]):
        return None
    return f"{_source_digest()} {jax.__version__} {jax.dtypes.canonicalize_dtype(float)}"


@cache
def _source_digest() -> str:
    package = Path(__file__).parents[1]
    folders = ("core", "live", "numerics", "policies")
    files = sorted(file for folder in folders for file in (package / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def to_bytes(snapshot: Snapshot) -> bytes:
    """A line of JSON, and then the arrays."""
    steps, offset, leaves, proposal, beliefs = snapshot
    arrays = [np.asarray(array) for array in (proposal, *beliefs.values(), *leaves)]
    forms = [(array.dtype.str, array.shape) for array in arrays]
    line = json.dumps([steps, offset, list(beliefs), forms]).encode()
    return line + b"\n" + b"".join(array.tobytes() for array in arrays)


def from_bytes(content: bytes) -> Snapshot:
    line, _, data = content.partition(b"\n")
    steps, offset, names, forms = json.loads(line)
    arrays, start = [], 0
    for dtype, shape in forms:
        arrays.append(np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape).copy())
        start += arrays[-1].nbytes
    beliefs = dict(zip(names, arrays[1:], strict=False))
    return Snapshot(steps, offset, jax.device_put(arrays[1 + len(names) :]), arrays[0], beliefs)
