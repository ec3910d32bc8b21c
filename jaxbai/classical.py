"""The classical problem: any sampling rule with any stopping rule, through `Classical`."""

from jaxbai.policies.classical.arms import Arms
from jaxbai.policies.classical.policy import KLLUCB, Classical, TopTwo, TrackAndStop, Uniform
from jaxbai.policies.classical.sampling import (
    LeaderAndChallenger,
    OverlappingPair,
    RoundRobin,
    SamplingRule,
    Tracking,
)
from jaxbai.policies.classical.stopping import DisjointIntervals, LikelihoodRatio, StoppingRule

__all__ = [
    "KLLUCB",
    "Arms",
    "Classical",
    "DisjointIntervals",
    "LeaderAndChallenger",
    "LikelihoodRatio",
    "OverlappingPair",
    "RoundRobin",
    "SamplingRule",
    "StoppingRule",
    "TopTwo",
    "TrackAndStop",
    "Tracking",
    "Uniform",
]
