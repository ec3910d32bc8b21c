"""Fixed-confidence best-arm identification on JAX."""

from importlib import import_module
from types import ModuleType

from jaxbai.bandits import Bernoulli, Empirical, Gaussian, Ratio
from jaxbai.classical import KLLUCB, Classical, TopTwo, TrackAndStop, Uniform
from jaxbai.core.bandit import Observation
from jaxbai.core.checks import require
from jaxbai.core.noise import Bounded, GaussianNoise
from jaxbai.core.policy import Clock, Policy, Pull, Report
from jaxbai.core.problem import Problem
from jaxbai.core.step import Status
from jaxbai.live.experiment import Experiment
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
    PacedElimination,
    SuccessiveElimination,
)
from jaxbai.simulation.compare import compare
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
    "Batched",
    "Bernoulli",
    "Betting",
    "Bounded",
    "Classical",
    "Clock",
    "Elimination",
    "Empirical",
    "Experiment",
    "Gaussian",
    "GaussianNoise",
    "GenieAided",
    "Observation",
    "PacedElimination",
    "Policy",
    "Problem",
    "Pull",
    "Ratio",
    "Report",
    "Result",
    "Status",
    "SuccessiveElimination",
    "Sum",
    "TopTwo",
    "Trace",
    "TrackAndStop",
    "Tree",
    "Uniform",
    "compare",
    "field",
    "require",
    "run",
    "simulate",
    "summarize",
    "trace",
]


def __getattr__(name: str) -> ModuleType:
    """Import the heavier submodules on first use."""
    if name in ("bounds", "plots", "tuning"):
        return import_module(f"jaxbai.{name}")
    raise AttributeError(f"module 'jaxbai' has no attribute {name!r}")
