"""Whether two calls, in other processes or at other times, have the same settings."""

import re
from collections.abc import Mapping
from typing import Any

import jax

from jaxbai.storage.describing import describe, digest

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def fingerprints(settings: Mapping[str, Any]) -> dict[str, str]:
    """A digest of each setting that is not None."""
    digests = {
        name: digest(jax.tree.map(_without_address, describe(value)))
        for name, value in settings.items()
        if value is not None
    }
    return digests | {"float64": str(jax.enable_x64.value)}


def differences(first: Mapping[str, str], second: Mapping[str, str]) -> list[str]:
    return [name for name in {**first, **second} if first.get(name) != second.get(name)]


def _without_address(leaf: Any) -> Any:
    """A function prints with its address, which differs in every process."""
    if hasattr(leaf, "shape") or not _ADDRESS.search(text := repr(leaf)):
        return leaf
    return _ADDRESS.sub("", text)
