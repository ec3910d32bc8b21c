"""Fixed-confidence best-arm identification on JAX."""

from importlib import import_module
from types import ModuleType

from jaxbai.bandits import Bernoulli, Empirical, Gaussian, Ratio
from jaxbai.classical import KLLUCB, Classical, TopTwo, TrackAndStop, Uniform
from jaxbai.core.bandit import Bandit
from jaxbai.core.checks import require
from jaxbai.core.noise import Bounded, GaussianNoise, Noise
from jaxbai.core.policy import Policy, Report, require_zero
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Observation, Pull, Totals
from jaxbai.core.rng import Rng
from jaxbai.core.statistic import Statistic, Step
from jaxbai.core.status import Status
from jaxbai.live.analysis import analyze
from jaxbai.live.conclusion import Conclusion
from jaxbai.live.experiment import Experiment
from jaxbai.live.selecting import select
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.sums import Sum
from jaxbai.numerics.tree import Tree, field
from jaxbai.policies import (
    LUCB,
    PSWSE,
    SEUG,
    SEUGV,
    WTCS,
    Batched,
    Betting,
    Elimination,
    GenieAided,
    KimNelson,
    LilUCB,
    PacedElimination,
    Race,
    SequentialHalving,
    SuccessiveElimination,
    TopTwoThompson,
)
from jaxbai.simulation.compare import compare
from jaxbai.simulation.explain import explain
from jaxbai.simulation.result import Result
from jaxbai.simulation.run import run
from jaxbai.simulation.single import Trace, simulate, trace
from jaxbai.simulation.summarize import summarize

__all__ = [
    "KLLUCB",
    "LUCB",
    "PSWSE",
    "SEUG",
    "SEUGV",
    "WTCS",
    "Array",
    "Bandit",
    "Batched",
    "Bernoulli",
    "Betting",
    "Bounded",
    "Classical",
    "Clock",
    "Conclusion",
    "Elimination",
    "Empirical",
    "Experiment",
    "Gaussian",
    "GaussianNoise",
    "GenieAided",
    "KimNelson",
    "LilUCB",
    "Noise",
    "Observation",
    "PacedElimination",
    "Policy",
    "Problem",
    "Pull",
    "Race",
    "Ratio",
    "Report",
    "Result",
    "Rng",
    "SequentialHalving",
    "Statistic",
    "Status",
    "Step",
    "SuccessiveElimination",
    "Sum",
    "TopTwo",
    "TopTwoThompson",
    "Totals",
    "Trace",
    "TrackAndStop",
    "Tree",
    "Uniform",
    "analyze",
    "compare",
    "explain",
    "field",
    "require",
    "require_zero",
    "run",
    "select",
    "simulate",
    "summarize",
    "trace",
]


def __getattr__(name: str) -> ModuleType:
    """Import the heavier submodules on first use."""
    if name in ("bounds", "plots", "tuning"):
        return import_module(f"jaxbai.{name}")
    raise AttributeError(f"module 'jaxbai' has no attribute {name!r}")
