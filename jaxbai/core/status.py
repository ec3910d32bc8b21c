"""How a run ends."""

from enum import IntEnum

RUNNING = -1


class Status(IntEnum):
    """Why a run ended.

    Attributes:
        STOPPED: By the policy's own rule.
        SAMPLE_CAP: The next step would pass `max_samples`.
        ROUND_LIMIT: The next step would come in round 2**31 - 1 or later.
        INVALID: In `simulate` and `trace`, traced input failed a check, or the policy or the
            bandit broke the protocol. Other functions raise an error instead.
    """

    STOPPED = 0
    SAMPLE_CAP = 1
    ROUND_LIMIT = 2
    INVALID = 3


class Fault(IntEnum):
    """A breach of the protocol. In a result, each is `Status.INVALID`."""

    ANSWER = 4
    ARM = 5
    REPEAT = 6
    ROUND = 7
    REWARD = 8
    COUNT = 9

    def describe(self, policy: object, bandit: object = None) -> str:
        return _MESSAGES[self].format(policy=type(policy).__name__, bandit=type(bandit).__name__)


_NO_ARM = "give an index from 0 to n_arms - 1. problem.argmax gives -1 where a score is NaN"
_MESSAGES = {
    Fault.ANSWER: "{policy}.decide stopped on an arm that does not exist: "
    + _NO_ARM
    + ", and so does a jb.Elimination whose margin drops every arm",
    Fault.ARM: "{policy}.select pulled an arm that does not exist: " + _NO_ARM,
    Fault.REPEAT: "{policy}.select pulled one arm twice in a step: give distinct arms",
    Fault.ROUND: "{policy}.select went back in time: give a round from 1 up, and from clock.round",
    Fault.COUNT: "{policy}.select gave a pulled arm a count below 1: leave it out of the mask",
    Fault.REWARD: "{bandit}.sample gave NaN or an infinity for a pulled arm: give finite numbers",
}
