"""Where Gaussian answers lie and how they scatter, worked out in float64."""

import numpy as np

from jaxbai.live.answers import Answers
from jaxbai.live.config import ExperimentConfig
from jaxbai.live.log import Log
from jaxbai.numerics.arrays import HostArray

_FARTHEST = 64  # standard errors between the offset and the leader, which float32 keeps with ease
_VARIANCE_FACTORS = np.array([1.5, 2.5, 4, 8, 64])  # the alternatives that the guard bets on
_FALSE_ALARMS = 1e-4


def offset_after(config: ExperimentConfig, log: Log, ids: HostArray, offset: float) -> float:
    """What to take off the rewards so that float32 keeps the leaders apart; `offset` if it does."""
    rows = Answers.of(config, log, ids)
    mean, precision = _means(config, rows.arm, *_independent(config, log, rows))
    heard = precision.nonzero()[0]
    error = precision[heard] ** -0.5
    if config.sigma is None:
        squares = np.bincount(rows.arm, (rows.mean - mean[rows.arm]) ** 2)[heard]
        error *= np.sqrt(squares / precision[heard])
    leader = (config.sign * mean[heard] - 3 * error).argmax()
    centre, error = mean[heard[leader]], error[leader]
    if abs(centre - offset) <= _FARTHEST * error:
        return offset
    # An arm that was not pulled reads as the offset, so that must be worse than the leader.
    return float(centre - config.sign * error * _FARTHEST / 8)


def excess_noise(config: ExperimentConfig, log: Log) -> str | None:
    """Why the answers contradict the stated sigma, if they plainly do.

    About the true means, the squared standard residuals add up to a chi-squared process, whose
    likelihood ratios are martingales. About the fitted means they are less, so under a true model
    the chance that this ever speaks is below `_FALSE_ALARMS`.
    """
    if (sigma := config.sigma) is None or not len(ids := log.used()):
        return None
    rows = Answers.of(config, log, ids)
    value, weight = _independent(config, log, rows)
    terms = len(ids)
    if config.paired:
        residual = _paired_residuals(len(sigma), rows, weight)
        terms -= len(np.unique(rows.step))
    else:
        residual = value - _means(config, rows.arm, value, weight)[0][rows.arm]
    spread = log.pulls["spread"][ids] * weight / rows.count
    known = ~np.isnan(spread)
    squares = weight @ residual**2 + spread[known].sum()
    terms += int((rows.count - 1)[known].sum())
    evidence = (squares * (1 - 1 / _VARIANCE_FACTORS) - terms * np.log(_VARIANCE_FACTORS)) / 2
    if np.logaddexp.reduce(evidence) <= np.log(len(evidence) / _FALSE_ALARMS):
        return None
    return (
        f"the answers scatter at least {np.sqrt(squares / max(terms, 1)):.2g} times as widely as "
        f"{config.rewards} allows, so the guarantee does not hold. Start again with a larger "
        "sigma, or with jb.Race() and jb.GaussianNoise()"
    )


def _independent(config: ExperimentConfig, log: Log, rows: Answers) -> tuple[HostArray, HostArray]:
    """For each row, an independent estimate of its arm's mean, and that estimate's precision."""
    noise, round = config.rewards, log.steps["round"][rows.step].astype(float)
    scale = np.sqrt((round ** -float(noise.decay) + float(noise.floor)) / rows.count)
    if config.sigma is not None:
        scale *= config.sigma[rows.arm]
    value, weight = rows.mean.copy(), scale**-2
    if noise.correlated:
        order = np.lexsort((rows.step, rows.arm))
        follows = rows.arm[order[1:]] == rows.arm[order[:-1]]
        last, this = order[:-1][follows], order[1:][follows]
        kept = float(noise.correlation) ** (round[this] - round[last]).clip(1)
        carried = kept * scale[this] / scale[last]
        value[this] += (rows.mean[this] - rows.mean[last]) * carried / (1 - carried)
        weight[this] *= (1 - carried) ** 2 / (1 - kept**2)
    return value, weight


def _means(
    config: ExperimentConfig, arm: HostArray, value: HostArray, weight: HostArray
) -> tuple[HostArray, HostArray]:
    """Each arm's weighted mean, and its precision."""
    n_arms = len(config.arms)
    precision, base = np.bincount(arm, weight, n_arms), np.zeros(n_arms)
    base[arm] = value  # Sums of small differences lose nothing.
    total = np.bincount(arm, weight * (value - base[arm]), n_arms)
    return base + total / np.where(precision > 0, precision, 1), precision


def _paired_residuals(n_arms: int, rows: Answers, weight: HostArray) -> HostArray:
    """What least squares leaves, with an effect for each arm and one for each step."""
    from scipy.sparse.linalg import LinearOperator, lsqr  # slow to import

    step_weight, root = np.bincount(rows.step, weight)[rows.step], np.sqrt(weight)
    scale = np.bincount(rows.arm, weight, n_arms)[rows.arm] ** -0.5  # for quick convergence

    def within_step(values: HostArray) -> HostArray:
        return values - np.bincount(rows.step, weight * values)[rows.step] / step_weight

    design = LinearOperator(
        (len(weight), n_arms),
        lambda effects: root * within_step(scale * effects[rows.arm]),
        lambda terms: np.bincount(rows.arm, scale * weight * within_step(terms / root), n_arms),
        dtype=float,
    )
    residual = root * within_step(rows.mean)
    for _ in range(2):  # The second pass takes out what rounding left of large effects.
        residual -= design @ lsqr(design, residual, atol=1e-9, btol=1e-9, iter_lim=1000)[0]
    return residual / root
