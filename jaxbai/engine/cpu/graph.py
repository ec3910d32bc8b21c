"""A traced function as a flat graph, and which of its values are worth storing.

XLA's CPU back end gives each output a loop of its own, and recomputes in every loop whatever
they share. Storing a shared value once is most of the difference between fast and slow.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from jax.extend.core import Literal

ELEMENTWISE = frozenset(
    """abs add and bitcast_convert_type ceil convert_element_type div eq exp expm1 floor ge gt
    integer_pow is_finite le log log1p logistic lt max min mul ne neg not or pow rem round rsqrt
    select_n shift_left shift_right_arithmetic shift_right_logical sign sqrt square sub tanh
    xor complex real imag""".split()  # noqa: SIM905
)
_INLINED = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}
_COSTLY = ("div", "exp", "log", "sqrt")  # XLA gives these a loop of their own if used twice
_CHEAP = 2  # operations that are quicker to repeat than to store


@dataclass(eq=False)
class Node:
    """An operation on other nodes' outputs, or with no `equation`, an argument or a constant."""

    equation: Any = None
    inputs: tuple["Value", ...] = ()
    constant: Any = None

    @property
    def name(self) -> str:
        return self.equation.primitive.name if self.equation else ""


Value = tuple[Node, int]  # a node and the index of one of its outputs


class Graph:
    """The operations that a closed jaxpr's outputs need, in order and each only once."""

    def __init__(self, program: Any) -> None:
        self._known: dict[Any, Node] = {}
        self.arguments = [Node() for _ in program.jaxpr.invars]
        self.outputs = self._inline(program, [(node, 0) for node in self.arguments])
        self.users: dict[Node, list[Node]] = defaultdict(list)
        needed = {node for node, _ in self.outputs}
        for node in reversed(self._known.values()):
            if node in needed or (node.equation and node.equation.effects):
                needed.add(node)
                for source, _ in node.inputs:
                    needed.add(source)
                    self.users[source].append(node)
        self.nodes = [node for node in self._known.values() if node in needed]

    def _inline(self, program: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr = program.jaxpr
        values = dict(zip(jaxpr.invars, arguments, strict=True))
        for variable, constant in zip(jaxpr.constvars, program.consts, strict=True):
            values[variable] = self._add(id(constant), Node(constant=constant)), 0

        def read(atom: Any) -> Value:
            if not isinstance(atom, Literal):
                return values[atom]
            constant = np.asarray(atom.val, cast(Any, atom.aval).dtype)
            identity = (constant.tobytes(), constant.dtype, constant.shape)
            return self._add(identity, Node(constant=constant)), 0

        for equation in jaxpr.eqns:
            inputs = tuple(map(read, equation.invars))
            if inner := _INLINED.get(equation.primitive.name):
                outputs = self._inline(equation.params[inner], inputs)
            else:
                identity = (equation.primitive, inputs, *equation.params.items())
                node = self._add(object() if equation.effects else identity, Node(equation, inputs))
                outputs = [(node, index) for index in range(len(equation.outvars))]
            values.update(zip(equation.outvars, outputs, strict=True))
        return list(map(read, jaxpr.outvars))

    def _add(self, identity: Any, node: Node) -> Node:
        return self._known.setdefault(identity, node)

    def worth_storing(self, even_if_cheap: bool) -> set[Node]:
        """The elementwise results that several loops need, and that are not cheap to repeat."""
        results = {node for node, _ in self.outputs}
        loops: dict[Node, set[Node]] = {}
        shared = set()
        for node in reversed(self.nodes):
            loops[node] = {node}
            if node.name in ELEMENTWISE or node.name == "broadcast_in_dim":
                readers = set().union(*(loops[user] for user in self.users[node]))
                if node.name in ELEMENTWISE and len(readers) + (node in results) > 1:
                    shared.add(node)
                elif node not in results and not (
                    node.name in _COSTLY and len(self.users[node]) > 1
                ):
                    loops[node] = readers

        cost: dict[Node, int] = defaultdict(int)
        stored = set()
        for node in self.nodes:
            if node.name in ELEMENTWISE:
                cost[node] = 1 + sum(cost[source] for source, _ in node.inputs)
                is_dear = node in shared and (cost[node] > _CHEAP or node in results)
                if is_dear or (even_if_cheap and (node in shared or node in results)):
                    stored.add(node)
                    cost[node] = 0
        return stored
