"""Imports run one way, with no cycle."""

import ast
from graphlib import TopologicalSorter

from cases import ROOT

# A module may import from its own layer and from those after it.
LAYERS = [
    "__main__",
    "cli",
    "reproduce",
    "tuning",
    "live",
    "plots",
    "simulation",
    "storage",
    "bounds",
    "engine",
    "classical",
    "policies",
    "bandits",
    "core",
    "tables",
    "numerics",
]


def name_of(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(parts[parts[0] == "jaxbai" :]).removesuffix(".__init__")


FILES = {name_of(path): path for top in ("jaxbai", "tuning") for path in (ROOT / top).rglob("*.py")}
del FILES["__init__"]


def imports_of(path):
    """The library's modules that a file imports, at its top or inside a function."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "jaxbai":
            for alias in node.names:
                name = f"{node.module}.{alias.name}".removeprefix("jaxbai.")
                yield name if name in FILES else name.rpartition(".")[0]


IMPORTS = {name: set(imports_of(path)) for name, path in FILES.items()}


def test_imports_run_down_the_layers():
    def depth(module):
        return LAYERS.index(module.split(".")[0])

    upward = [(a, b) for a, imported in IMPORTS.items() for b in imported if depth(b) < depth(a)]
    assert not upward
    assert not [
        name
        for name in FILES
        if depth(name) > 2 and "import jaxbai as" in FILES[name].read_text("utf-8")
    ]


def test_there_is_no_cycle():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(FILES)


def test_the_engine_names_no_policy_and_no_bandit():
    used = {module for name in IMPORTS if name.startswith("engine") for module in IMPORTS[name]}
    assert {module.split(".")[0] for module in used} == {"engine", "core", "numerics"}
