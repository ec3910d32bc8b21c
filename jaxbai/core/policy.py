"""The policy protocol: what a simulation and a live experiment both call."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

from jaxbai.core.checks import require
from jaxbai.core.fields import check_minimums, convert_fields
from jaxbai.core.problem import Problem
from jaxbai.core.pull import Clock, Pull
from jaxbai.numerics.arrays import Array, PyTree
from jaxbai.numerics.tree import Tree


class Report(NamedTuple):
    """What a policy believes, for people to read. It plays no part in the run.

    Attributes:
        estimate: Each arm's estimated mean or ratio, of shape (K,).
        statistic: The policy stops when this passes `threshold`.
        threshold: A scalar, like `statistic`.
        lower: The lower ends of the intervals that its rule compares, if it has any. They are NaN
            for a dropped arm.
        upper: Their upper ends.
    """

    estimate: Array | None
    statistic: Array
    threshold: Array | float
    lower: Array | None = None
    upper: Array | None = None


class Policy(Tree):
    """Hyperparameters as fields, and pure functions of one run.

    A step is `decide`, then `select`, then `update`. Their arguments are:

    - `problem`: the noise model and the goal, which stay the same throughout a run;
    - `state`: whatever the policy remembers, as `init` and `update` give it;
    - `clock`: the steps, the last round and the pulls so far.

    Attributes:
        goals: Whether it finds the best `"mean"`, the best `"ratio"`, or both.
        honours_epsilon: Whether it has a rule for epsilon.
        paired: Whether it uses only the differences within a step. The arms of a step then get
            the same task, and may share any effect.
    """

    goals: ClassVar[tuple[str, ...]] = ("mean",)
    honours_epsilon: ClassVar[bool] = False
    paired: ClassVar[bool] = False

    @abstractmethod
    def init(self, problem: Problem) -> PyTree:
        """The state before the first pull: any pytree of arrays."""

    @abstractmethod
    def decide(self, problem: Problem, state: PyTree, clock: Clock) -> tuple[Array, Array]:
        """Whether to stop, and the arm to name. It is asked before the first pull too."""

    @abstractmethod
    def select(self, problem: Problem, state: PyTree, clock: Clock, u: Array) -> Pull:
        """The next pulls. `u` is a fresh uniform number, and `problem.rng(clock)` gives more."""

    @abstractmethod
    def update(
        self, problem: Problem, state: PyTree, clock: Clock, pull: Pull, observation: Any
    ) -> PyTree:
        """The state after `pull`, which `clock` already counts.

        `observation` is an `Observation`, or `Totals` if the pull has `counts`. It is lined up with
        `pull.mask`, and is 0 where that is false.
        """

    def recommend(self, problem: Problem, state: PyTree, clock: Clock) -> Array:
        """The arm to name if the run had to end now. By default it is the arm of `decide`."""
        return self.decide(problem, state, clock)[1]

    def expect(self, problem: Problem, state: PyTree, clock: Clock, pull: Pull) -> PyTree:
        """The state to select from while `pull` is unanswered, which lets a batch vary."""
        return state

    def report(self, problem: Problem, state: PyTree, clock: Clock, pull: Pull) -> Report | None:
        """What to show after the update for `pull`, in traces and live experiments."""
        return None

    def check(self, problem: Problem) -> None:
        """Refuse, through `jb.require`, a problem that the guarantee does not cover.

        Like `prepare`, it runs once on the host, and sees the whole batch.
        """
        self.check_fields()
        goal = "mean" if problem.costs is None else "ratio"
        if goal not in self.goals:
            raise ValueError(
                f"{type(self).__name__} finds the best {self.goals[0]}, but these arms have "
                f"{'no ' * (goal == 'mean')}costs; "
                + ("jb.Betting" if goal == "ratio" else "jb.PacedElimination")
                + " would fit"
            )
        require(
            self.paired or problem.n_tasks is None,
            f"{type(self).__name__} does not know that tasks run out: use jb.Race(), or read the "
            "table with replace=True, which treats its tasks as a sample from more",
        )
        if not self.honours_epsilon:
            message = f"{type(self).__name__} has no rule for epsilon, so epsilon must be 0"
            require(problem.epsilon == 0, message, problem.epsilon)

    def prepare(self, problem: Problem) -> Self:
        """This policy with the defaults that depend on the problem filled in."""
        return self

    def check_fields(self) -> None:
        """Refuse, through `jb.require`, impossible hyperparameters."""
        check_minimums(self)

    @property
    def steps_at_once(self) -> Array | int:
        """How many steps a live experiment asks for before it needs their answers."""
        return 1

    def __post_init__(self) -> None:
        convert_fields(self)
        self.check_fields()


def require_zero(policy: Policy, problem: Problem, *effects: str) -> None:
    """Refuse noise with a `decay`, `floor` or `correlation` that a policy's proof leaves out."""
    for effect in effects:
        value = getattr(problem.rewards, effect)
        require(
            value == 0,
            f"{type(policy).__name__} needs {effect}=0. jb.PacedElimination takes any {effect}, "
            "and assume= tells a policy another noise model than the true one",
            value,
        )
