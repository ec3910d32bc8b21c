"""Immutable dataclasses that are JAX pytrees and know which fields run over the arms."""

import dataclasses
from abc import ABC
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar, dataclass_transform

import jax

T = TypeVar("T")
Spec: TypeAlias = dict[str, Any]  # a leaf's `name`, and what `field` said of it

if TYPE_CHECKING:
    from builtins import property as overridable
else:

    class overridable:
        """A property that a subclass may replace with a field."""

        def __init__(self, function):
            self.function, self.__doc__ = function, function.__doc__

        def __get__(self, instance, owner):
            if instance is None:  # Else `dataclass` would take it for the field's default.
                raise AttributeError(self.function.__name__)
            return self.function(instance)


def field(
    *,
    default: Any = dataclasses.MISSING,
    per_arm: bool = False,
    static: bool = False,
    table: bool = False,
    note: bool = False,
    rounds: bool = False,
    tunable: bool = False,
    minimum: float | None = None,
) -> Any:
    """Describe a field of a policy, a bandit, a statistic or any other `Tree`.

    Args:
        default: The value when none is given.
        per_arm: Its last axis runs over the arms, or has length 1 and serves them all.
        static: It is no number (a name, a flag). Each value compiles separately.
        table: It is one array or pytree, such as a schedule, that all instances of a batch share.
        note: It is for people alone: JAX never sees it, and a transformed tree has None there.
        rounds: It is a whole number of rounds, which is held as an exact integer.
        tunable: `tuning.tune` may change it, so the guarantee must hold for every value.
        minimum: The least value that a policy accepts for it.
    """
    metadata = {
        "per_arm": per_arm,
        "static": static,
        "table": table,
        "note": note,
        "rounds": rounds,
        "tunable": tunable,
        "minimum": minimum,
    }
    return dataclasses.field(default=default, metadata=metadata)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Tree(ABC):  # noqa: B024
    """Subclasses are frozen dataclasses and pytrees, with no decorator or registration."""

    def __init_subclass__(cls) -> None:
        inherited = getattr(cls, "__dataclass_params__", None)
        keeps_init = inherited is not None and not inherited.init and not cls.__annotations__
        dataclasses.dataclass(frozen=True, init=not keeps_init and "__init__" not in vars(cls))(cls)
        specs = field_specs(cls)
        for name in specs:
            if isinstance(getattr(cls, name, None), property):
                raise TypeError(f"{cls.__name__} inherits a property {name!r}: rename the field")
        static = [name for name, spec in specs.items() if spec.get("static")]
        notes = {name: None for name, spec in specs.items() if spec.get("note")}
        dynamic = [name for name in specs if name not in (*static, *notes)]

        def flatten(tree: Tree) -> tuple[list[Any], tuple[Any, ...]]:
            values = vars(tree)
            return [values[name] for name in dynamic], tuple(values[name] for name in static)

        def unflatten(constants: tuple[Any, ...], children: Any) -> Tree:
            # JAX rebuilds trees around placeholders, so validation must not run here.
            tree = object.__new__(cls)
            vars(tree).update(
                zip([*static, *dynamic], [*constants, *children], strict=True), **notes
            )
            return tree

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        if unknown := changes.keys() - vars(self).keys():
            raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown))}")
        tree = object.__new__(type(self))
        vars(tree).update(vars(self), **changes)
        return tree


def field_specs(cls: Any) -> dict[str, Mapping[str, Any]]:
    """What `field` said of each field of a subclass of `Tree`."""
    return {spec.name: spec.metadata for spec in dataclasses.fields(cls)}


def leaf_specs(tree: Any, name: str = "", **inherited: Any) -> Iterator[Spec]:
    """For each leaf in order, its field's `name` and what `field` said of it or of a parent."""
    for node in jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, Tree)):
        if not isinstance(node, Tree):
            yield {"name": name, **inherited}
            continue
        for child, spec in field_specs(type(node)).items():
            if not (spec.get("static") or spec.get("note")):
                said = {key: value for key, value in spec.items() if value}
                yield from leaf_specs(getattr(node, child), child, **inherited | said)


@lru_cache(maxsize=1024)
def _specs_of(structure: Any) -> tuple[Spec, ...]:
    return tuple(leaf_specs(jax.tree.unflatten(structure, range(structure.num_leaves))))


def map_with_specs(function: Callable[..., Any], tree: T, *others: Any) -> T:
    """`jax.tree.map`, with each leaf's spec as the first argument."""
    specs = iter(_specs_of(jax.tree.structure(tree)))
    return jax.tree.map(lambda *leaves: function(next(specs), *leaves), tree, *others)
