"""The examples in the docstrings and in the manual."""

import doctest
import importlib
import pkgutil
import re

import jax
import numpy as np
import pandas as pd
import pytest
from cases import ROOT

import jaxbai as jb

MODULES = {module.name for module in pkgutil.walk_packages(jb.__path__, "jaxbai.")}
MODULES |= {module.name for module in pkgutil.walk_packages(jb.tuning.__path__, "jaxbai.tuning.")}
NAMES = {"jb": jb, "jax": jax, "np": np, "pd": pd}
EXAMPLES = [
    test
    for name in sorted(MODULES - {"jaxbai.__main__"})
    for test in doctest.DocTestFinder().find(importlib.import_module(name), globs=NAMES)
    if test.examples
]
PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_docstring(example):
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize("name", PAGES)
def test_page(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(PAGES[name]), {"__name__": "page"})
