"""A pilot log, and the noise model σ²·(t^−decay + floor) that is safe to assume from it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from jaxbai.numerics.arrays import HostArray
from jaxbai.numerics.limits import MAX_COUNT, MAX_DECAY
from jaxbai.tables.table import Data, read_table

_LEAST_SPARE_PULLS = 8  # beyond one an arm
_STANDARD_ERRORS = 1.7  # between the fitted variance and the one that is assumed
_DECAYS = np.linspace(0, MAX_DECAY, 121)
_FLOOR_SHARES = np.append(0, np.geomspace(1e-3, 100, 50))  # of what still decays in the last round


class Pilot(NamedTuple):
    """The arms' labels and estimated means, and the arguments of their `GaussianNoise`."""

    labels: tuple[Any, ...]
    means: HostArray
    sigma: float
    decay: float
    floor: float


def fit_pilot(data: Data, arm: Any, reward: Any, round: Any, **form: Any) -> Pilot:
    """Fit a model whose variance is, in every round, above all that the pilot leaves plausible."""
    table = read_table(
        data, labels={"arm": arm}, numbers={"reward": reward, "round": round}, **form
    )
    arms, rounds = table.labels["arm"], table.numbers["round"][:]
    whole = (rounds >= 1) & (rounds < MAX_COUNT) & (rounds % 1 == 0)
    table.require("round", whole, "but rounds are whole numbers that count from 1")
    log = pd.DataFrame({"arm": arms.codes, "reward": table.numbers["reward"][:], "round": rounds})
    if (spare := len(log) - len(arms.names)) < _LEAST_SPARE_PULLS:
        raise ValueError(
            f"a pilot needs at least {_LEAST_SPARE_PULLS} pulls beyond one an arm; it has {spare}"
        )

    decays, floors = np.meshgrid(_DECAYS, _FLOOR_SHARES, indexing="ij")
    floors = (floors * rounds.max() ** -decays).ravel()
    decays = decays.ravel()
    squares, deviance = _restricted_likelihood(log, decays, floors)
    best = deviance.argmin()
    weights = 1 / (rounds ** -decays[best] + floors[best])
    means = np.bincount(log["arm"], weights * log["reward"]) / np.bincount(log["arm"], weights)
    log["residual"] = (log["reward"] - means[log["arm"]]) * np.sqrt(weights)
    _require_independent(log)

    # For each shape, the largest σ² that the likelihood ratio allows.
    room = (_STANDARD_ERRORS**2 - (deviance - deviance[best])) / spare
    plausible = room > 0
    inflation = -1 / special.lambertw(-np.exp(-1 - room[plausible])).real
    variance = squares[plausible] / spare * inflation * _noisiest_arm(log)
    times = np.geomspace(1, MAX_COUNT, 200)
    shapes = times ** -decays[:, None] + floors[:, None]
    envelope = (variance[:, None] * shapes[plausible]).max(0)

    # Of the models above that envelope, the lowest over the rounds where a run is likely to end.
    scales = (envelope / shapes).max(1)
    likely = (times >= np.median(rounds) / 2) & (times <= 100 * rounds.max())
    chosen = (np.log(scales) + np.log(shapes[:, likely]).mean(1)).argmin()
    decay, floor = float(decays[chosen]), float(floors[chosen])
    if decay == 0:  # A floor is then only more of the same.
        return Pilot(arms.names, means, float(np.sqrt(scales[chosen] * (1 + floor))), 0.0, 0.0)
    return Pilot(arms.names, means, float(np.sqrt(scales[chosen])), decay, floor)


def _restricted_likelihood(
    log: pd.DataFrame, decays: HostArray, floors: HostArray
) -> tuple[HostArray, HostArray]:
    """For each shape, the weighted squares about the arms' means, and −2·log-likelihood."""
    # Rounds within 2% of each other count as one, so the time does not grow with the rows.
    cells = log.groupby(["arm", np.floor(50 * np.log(log["round"]))])
    count, round = cells.size().to_numpy(), cells["round"].mean().to_numpy()
    mean, within = cells["reward"].mean(), cells["reward"].var(ddof=0).to_numpy()
    arm = mean.index.get_level_values(0).to_numpy()
    centred = (mean - mean.groupby("arm").transform("last")).to_numpy()
    starts = np.flatnonzero(np.diff(arm, prepend=-1))
    if not (within.any() or centred.any()):
        raise ValueError("the pilot shows no noise: each arm gave the same reward every time")

    parts = []
    for some in np.array_split(np.arange(len(decays)), min(len(decays), 1 + len(count) // 200)):
        shape = round ** -decays[some, None] + floors[some, None]
        weight = count / shape
        totals = np.add.reduceat(weight, starts, axis=1)
        means = np.add.reduceat(weight * centred, starts, axis=1) / totals
        squares = (weight * (within + (centred - means[:, arm]) ** 2)).sum(1)
        deviance = (len(log) - len(starts)) * np.log(squares) + np.log(shape) @ count
        parts.append((squares, deviance + np.log(totals).sum(1)))
    squares, deviance = np.concatenate(parts, axis=1)
    return squares, deviance


def _noisiest_arm(log: pd.DataFrame) -> float:
    """How far the noisiest arm's variance is above the pooled one, if it plainly is."""
    by_arm = (log["residual"] ** 2).groupby(log["arm"])
    squares, spare = by_arm.sum(), by_arm.size() - 1
    ratios = (squares / spare)[spare > 0] / (squares.sum() / spare.sum())
    plainly = stats.chi2.sf(ratios * spare[spare > 0], spare[spare > 0]) < 0.05 / len(ratios)
    return float(np.max(ratios.to_numpy()[plainly], initial=1.0))


def _require_independent(log: pd.DataFrame) -> None:
    ordered = log.sort_values(["arm", "round"])
    products = (ordered["residual"] * ordered.groupby("arm")["residual"].shift()).dropna()
    if products.sum() > 4 * np.sqrt((products**2).sum()):
        correlation = products.mean() / (log["residual"] ** 2).mean()
        raise ValueError(
            f"an arm's successive answers in the pilot are correlated ({correlation:.2f}), which "
            "the fit does not cover: state jb.GaussianNoise(sigma, decay, correlation=…) yourself"
        )
