"""Intervals for the differences from a race's leader, from its log, in float64 on the host."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbai.core.problem import Problem
from jaxbai.core.pull import Totals
from jaxbai.numerics.arrays import HostArray
from jaxbai.policies.race.boundaries import Contrast, pair_contrast, radius
from jaxbai.policies.race.policy import INTERVALS_SHARE, pairs_share


class Differences(NamedTuple):
    """Each arm's mean less the leader's. The intervals hold for all arms and all steps together.

    Attributes:
        shortfall: How far the leader may be below each arm, if that arm is the best. Its largest
            value over the plausible arms is the epsilon certified so far.
    """

    estimate: HostArray
    lower: HostArray
    upper: HostArray
    shortfall: HostArray


def against_leader(
    problem: Problem, leader: int, step: HostArray, arm: HostArray, totals: Totals
) -> Differences:
    """Compare the arms in the steps that they shared with the leader.

    Args:
        problem: With the policy's noise model, and NumPy values.
        leader: The arm to compare with.
        step: For each row of the log, its step, counting from 0. A step that counts as a tie on a
            benchmark has a mean of 0 for every arm that was active.
        arm: Each row's arm. A dropped arm has no later rows.
        totals: What each row gave, in the policy's units.
    """
    n_arms, noise = problem.n_arms, problem.rewards
    totals = totals.rescaled(noise)
    leaders_row = np.full(step.max(initial=0) + 1, -1)
    leaders_row[step[arm == leader]] = np.flatnonzero(arm == leader)
    rows = np.flatnonzero(leaders_row[step] >= 0)
    first, second = (
        jax.tree.map(lambda x, i=i: x[i], totals) for i in (leaders_row[step[rows]], rows)
    )
    numbers: Any = step[rows] + 1
    terms = pair_contrast(problem, first, second, (leader, arm[rows]), numbers)
    ahead = Contrast._make(np.bincount(arm[rows], np.asarray(x), n_arms) for x in terms)
    behind = ahead._replace(difference=-ahead.difference)
    estimate = behind.difference / np.maximum(ahead.weight, 1)

    log_alpha = problem.log_delta - np.log(n_arms - 1)
    for_all_pairs = log_alpha + np.log(INTERVALS_SHARE / n_arms)
    ends = (
        np.where(ahead.weight > 0, estimate, np.nan),
        estimate - radius(problem, behind, for_all_pairs),
        estimate + radius(problem, ahead, for_all_pairs),
        estimate + radius(problem, ahead, log_alpha + np.log(pairs_share(problem))),
    )
    scale = noise.span if noise.bounded else 1.0
    return Differences._make(np.where(np.arange(n_arms) == leader, 0, scale * x) for x in ends)
