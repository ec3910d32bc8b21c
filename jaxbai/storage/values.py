"""Labels and containers as JSON, from which they come back equal and without running any code."""

import datetime
import decimal
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxbai.numerics.tree import Tree


def encode(value: Any) -> Any:
    """Text, numbers and lists stand for themselves, and anything else is `{kind: content}`."""
    import pandas as pd  # slow to import

    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Series([value]).iloc[0]
    elif isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return list(map(encode, value))
    if isinstance(value, Tree) or hasattr(value, "_asdict"):  # Its class cannot be stored.
        value = vars(value) if isinstance(value, Tree) else value._asdict()
    if isinstance(value, Mapping):
        return {"dict": [[encode(key), encode(entry)] for key, entry in value.items()]}
    if isinstance(value, tuple | frozenset):
        return {"tuple" if isinstance(value, tuple) else "frozenset": list(map(encode, value))}
    if isinstance(value, datetime.datetime):
        return {"timestamp": [value.isoformat(), getattr(value.tzinfo, "key", None)]}
    if isinstance(value, datetime.timedelta):
        return {"timedelta": pd.Timedelta(value).isoformat()}
    if isinstance(value, pd.Period):
        return {"period": [str(value.start_time), value.freqstr]}
    if isinstance(value, pd.Interval):
        return {"interval": [encode(value.left), encode(value.right), value.closed]}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, datetime.date | datetime.time | decimal.Decimal | uuid.UUID):
        return {type(value).__name__.lower(): str(value)}
    raise TypeError(f"{value!r:.80} cannot be saved: use text, numbers, dates or tuples of them")


def decode(content: Any) -> Any:
    import pandas as pd

    if isinstance(content, list):
        return list(map(decode, content))
    if not isinstance(content, dict):
        return content
    builders: dict[str, Callable[[Any], Any]] = {
        "dict": dict,
        "tuple": tuple,
        "frozenset": frozenset,
        "timestamp": lambda parts: pd.Timestamp(parts[0], tz=parts[1]),
        "timedelta": pd.Timedelta,
        "period": lambda parts: pd.Period(*parts),
        "interval": lambda parts: pd.Interval(*parts),
        "bytes": bytes.fromhex,
        "date": datetime.date.fromisoformat,
        "time": datetime.time.fromisoformat,
        "decimal": decimal.Decimal,
        "uuid": uuid.UUID,
    }
    [(kind, parts)] = content.items()
    return builders[kind](decode(parts))
