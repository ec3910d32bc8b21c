"""A table with a row an instance."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from jaxbai.numerics.arrays import HostArray
from jaxbai.simulation.tally import Tally

QUANTILES = (5, 50, 95)
Z95 = 1.96  # standard errors in half of a 95% interval


def table(
    tally: Tally, names: list[str], inputs: dict[str, HostArray], batch: tuple[int, ...]
) -> pd.DataFrame:
    columns = {name: _input_column(values, batch) for name, values in inputs.items()}
    columns["runs"] = runs = tally.runs
    for name, mean, squares in zip(names, tally.means, tally.squares, strict=True):
        error = np.sqrt(squares / runs / np.where(runs > 1, runs - 1, np.nan))
        columns[name] = _rounded(mean, mean)
        columns[f"{name}_se"] = _rounded(error, mean)
    columns |= {f"cost_q{level:02}": tally.cost_quantile(level / 100) for level in QUANTILES}
    columns["error_rate"] = tally.wrong / runs
    # A run that was cut off might yet have answered either way.
    columns["error_low"], _ = binomial_interval(tally.wrong, runs)
    _, columns["error_high"] = binomial_interval(tally.wrong + runs - tally.stopped, runs)
    columns["cut_off"] = (runs - tally.stopped) / runs
    return pd.DataFrame(columns)


def _rounded(values: HostArray, size: HostArray) -> HostArray:
    """Drop the last digits, which depend on how the runs were split into chunks."""
    scale = 10 ** (12 - np.ceil(np.log10(np.maximum(abs(size), 1e-200))))
    return np.round(values * scale) / scale


def binomial_interval(events: HostArray, trials: HostArray) -> tuple[HostArray, HostArray]:
    """The exact (Clopper–Pearson) 95% interval."""
    low = np.where(events > 0, betaincinv(events, trials - events + 1, 0.025), 0.0)
    high = np.where(events < trials, betaincinv(events + 1, trials - events, 0.975), 1.0)
    return low, high


def _input_column(values: HostArray, batch: tuple[int, ...]) -> Any:
    rows = values.reshape(math.prod(batch), *values.shape[len(batch) :])
    return rows if rows.ndim == 1 else list(map(tuple, rows.tolist()))
