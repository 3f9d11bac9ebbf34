"""Imports point down only."""

import ast
from pathlib import Path

import pytest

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
