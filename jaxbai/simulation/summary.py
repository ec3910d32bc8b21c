"""A table with a row an instance."""

import math

import jax
import numpy as np
import pandas as pd
from scipy.special import betaincinv

from jaxbai.numerics.arrays import Array
from jaxbai.simulation.result import Result
from jaxbai.simulation.tally import MEASURES, Tally

QUANTILES = (5, 50, 95)
Z95 = 1.96  # standard errors in half of a 95% interval


def summarize_result(result: Result) -> pd.DataFrame:
    """Summarise over the last axis."""
    *batch, seeds = np.shape(result.status) or (1,)
    flat = jax.tree.map(np.ravel, jax.device_get(result.replace(inputs=None, pulls=None)))
    instance = np.repeat(np.arange(math.prod(batch)), seeds)
    return table(Tally.of(instance, flat), result.inputs or {}, tuple(batch))


def table(tally: Tally, inputs: dict[str, Array], batch: tuple[int, ...]) -> pd.DataFrame:
    columns = {name: _input_column(values, batch) for name, values in inputs.items()}
    columns["runs"] = runs = tally.runs
    for name, mean, squares in zip(MEASURES, tally.means, tally.squares, strict=False):
        error = np.sqrt(squares / runs / np.where(runs > 1, runs - 1, np.nan))
        columns[name] = _rounded(mean, mean)
        columns[f"{name}_se"] = _rounded(error, mean)
    columns |= {f"cost_q{level:02}": tally.cost_quantile(level / 100) for level in QUANTILES}
    columns["error_rate"] = tally.wrong / runs
    columns["error_low"], columns["error_high"] = binomial_interval(tally.wrong, runs)
    columns["cut_off"] = (runs - tally.stopped) / runs
    return pd.DataFrame(columns)


def _rounded(values: Array, size: Array) -> Array:
    """Drop the last digits, which depend on how the runs were split into chunks."""
    scale = 10 ** (12 - np.ceil(np.log10(np.maximum(abs(size), 1e-200))))
    return np.round(values * scale) / scale


def binomial_interval(events: Array, trials: Array) -> tuple[Array, Array]:
    """The exact (Clopper–Pearson) 95% interval."""
    low = np.where(events > 0, betaincinv(events, trials - events + 1, 0.025), 0.0)
    high = np.where(events < trials, betaincinv(events + 1, trials - events, 0.975), 1.0)
    return low, high


def _input_column(values: Array, batch: tuple[int, ...]) -> Array:
    rows = values.reshape(math.prod(batch), *values.shape[len(batch) :])
    return rows if rows.ndim == 1 else list(map(tuple, rows.tolist()))
