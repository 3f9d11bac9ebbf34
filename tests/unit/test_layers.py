"""Imports point down only."""

import ast
from pathlib import Path

import pytest

PLUGINS = Path(__file__).resolve().parents[2] / "plugins"
# From the bottom up, by file or package under module_utils. Everything outside it is an adapter, on top.
LAYERS = [
    {"activity", "errors", "clock", "files", "hostlist", "runner", "reporting", "stored"},
    {"host", "allegiance", "mass_removal"},
    {"slurm", "cyclecloud", "pbs", "gridengine", "hpcpack"},
    {"lifecycle", "manifest", "apply", "probe", "hostname", "repository", "joining"},
    {"slurm_cluster", "cloud", "pbs_cluster", "gridengine_cluster", "hpcpack_cluster", "telemetry", "apps", "machines"},
    {"autoscale", "slurm_care"},
    {"autoscale_hosts"},
    {"options", "cli", "inspectors", "standing", "gate"},
]
LIBRARY = sorted((PLUGINS / "module_utils").rglob("*.py"))


def layer(path):
    top = path.relative_to(PLUGINS / "module_utils").parts[0].removesuffix(".py")
    return next(level for level, names in enumerate(LAYERS) if top in names)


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
