"""Fixed-confidence best-arm identification on JAX."""

from importlib import import_module
from types import ModuleType

from jaxbai.bandits import Bernoulli, Empirical, Gaussian, Observation, Ratio
from jaxbai.checks import require
from jaxbai.classical import KLLUCB, Classical, TopTwo, TrackAndStop, Uniform
from jaxbai.comparing import compare
from jaxbai.engine.step import Status
from jaxbai.live.experiment import Experiment
from jaxbai.policies import (
    LUCB,
    PSWSE,
    SEUG,
    SEUGV,
    WTCS,
    Batched,
    Betting,
    Clock,
    Elimination,
    GenieAided,
    PacedElimination,
    Policy,
    Pull,
    Report,
    SuccessiveElimination,
)
from jaxbai.problem import Bounded, GaussianNoise, Problem
from jaxbai.results.result import Result
from jaxbai.running import run
from jaxbai.single import Trace, simulate, trace
from jaxbai.statistics.sums import Sum
from jaxbai.summarizing import summarize
from jaxbai.tree import Tree, field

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
