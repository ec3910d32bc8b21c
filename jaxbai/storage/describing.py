"""Settings as plain data, and policies back from it."""

import hashlib
from typing import Any

import jax
import numpy as np

from jaxbai import classical, policies
from jaxbai.bandits import Bernoulli, Empirical, Gaussian
from jaxbai.core.bandit import Bandit
from jaxbai.core.noise import Bounded, GaussianNoise
from jaxbai.numerics.tree import Tree

BUILT_IN: dict[str, Any] = {
    name: value
    for module in (policies, classical)
    for name in module.__all__
    if isinstance(value := getattr(module, name), type) and issubclass(value, Tree)
} | {"Bounded": Bounded, "GaussianNoise": GaussianNoise}


def describe(value: Any) -> Any:
    """A `Tree` as nested dictionaries of its type and arguments. Arrays stay as they are."""
    if type(value) is tuple and any(isinstance(entry, Tree) for entry in value):
        return list(map(describe, value))
    if not isinstance(value, Tree):
        return value
    kind, arguments = type(value), vars(value)
    built_in = kind.__module__.startswith("jaxbai.")
    if isinstance(value, Empirical):
        data = (value.rows, value.n_rows, value.thresholds)
        arguments = {"rewards": value.rewards, "costs": value.costs, "data_sha256": digest(data)}
        arguments |= {"tasks": value.tasks} if value.tasks else {}
    elif isinstance(value, Gaussian | Bernoulli | GaussianNoise):
        arguments = {name: entry.value for name, entry in value.inputs().items()}
    if isinstance(value, Bandit) and value.minimize:
        arguments = arguments | {"minimize": True}
    described = {name: describe(entry) for name, entry in sorted(arguments.items())}
    return {"type": kind.__name__ if built_in else f"custom {kind.__name__}"} | described


def rebuild(description: Any) -> Any:
    """Undo `describe` for built-in policies and noise models. It never imports anything."""
    if not isinstance(description, dict):
        return description
    arguments = {name: rebuild(entry) for name, entry in description.items() if name != "type"}
    if description["type"] not in BUILT_IN:
        raise ValueError(f"it uses the {description['type']}: pass that to load, as policy=")
    return BUILT_IN[description["type"]](**arguments)


def digest(description: Any) -> str:
    """A fingerprint of names, shapes and values, in which 1 and 1.0 are the same."""
    sha = hashlib.sha256()
    for path, leaf in jax.tree.leaves_with_path(description):
        array = np.asarray(leaf)
        content = (
            array.astype("<f8").tobytes() if array.dtype.kind in "biuf" else repr(leaf).encode()
        )
        names = [getattr(entry, "key", "") for entry in path]
        sha.update(f"{names}{array.shape}".encode() + content)
    return sha.hexdigest()
