"""Imports point down only."""

import ast
from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._families.registry import NAMES

PLUGINS = Path(__file__).resolve().parents[2] / "plugins"
# From the bottom up. Everything outside module_utils is an adapter, on top.
LAYERS = ["_core", "_host", "_drivers", "_engine", "_families", "_cli"]
LIBRARY = sorted((PLUGINS / "module_utils").rglob("*.py"))


def layer(path):
    return LAYERS.index(path.relative_to(PLUGINS / "module_utils").parts[0])


@pytest.mark.parametrize("path", LIBRARY, ids=lambda path: str(path.relative_to(PLUGINS)))
def test_the_library_imports_neither_ansible_nor_a_higher_layer(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            assert not any(each.name.startswith("ansible") for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            assert not node.module.startswith("ansible")
        elif isinstance(node, ast.ImportFrom):
            for name in [node.module] if node.module else [each.name for each in node.names]:
                assert layer(path.parents[node.level - 1].joinpath(*name.split("."))) <= layer(path)


@pytest.mark.parametrize("path", sorted((PLUGINS / "module_utils/_engine").rglob("*.py")), ids=lambda path: path.name)
def test_the_engine_imports_nothing_that_is_named_for_a_family(path):
    """That includes a scheduler's driver, which the layers alone would allow."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            dotted = [getattr(node, "module", None) or "", *(each.name for each in node.names)]
            assert {part for name in dotted for part in name.split(".")}.isdisjoint(NAMES)
