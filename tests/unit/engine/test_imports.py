"""Importing is half of a call's time, so each side imports only what it needs, and the control node only once."""

import builtins
import json
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._engine.running import parts
from stand_ins.inventory import inventory_of
from stand_ins.new_hosts import NewHosts
from stand_ins.play import Link, Play

COLLECTIONS = Path(__file__).resolve().parents[3] / "collections"
PLUGINS = "ansible_collections.muster.hpc.plugins"
LIBRARY = f"{PLUGINS}.module_utils"


def loaded_by(module):
    """In a Python of its own."""
    script = f"import json, sys, {module}; print(json.dumps(list(sys.modules)))"
    return set(json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=COLLECTIONS)))


def test_a_hosts_probe_imports_nothing_on_the_control_node_that_was_not_loaded_before_the_fork(tmp_path, monkeypatch):
    groups = {"slurm_controller": ["head"], "telemetry": ["head"]}
    groups |= {name: ["c1"] for name in ("slurm_compute", "cluster_base", "apps")}
    play = Play(tmp_path / "store", inventory_of(groups, {"cluster_home": False}), Link(NewHosts()))
    play.look_at_the_heads()
    imported, real = set(), builtins.__import__

    def noting(name, namespace=None, local=None, names=(), level=0):
        if level:
            imported.add(resolve_name("." * level + name, namespace["__package__"]))
        return real(name, namespace, local, names, level)

    monkeypatch.setattr(builtins, "__import__", noting)
    parts.probe(play.job(), "c1")
    monkeypatch.undo()
    assert imported
    assert imported <= loaded_by(f"{PLUGINS}.plugin_utils.bytecode")


@pytest.mark.parametrize(
    "family",
    [
        "cluster_base",
        "directory",
        "cluster_mounts",
        "software",
        "readiness",
        "certificates",
        "slurm",
        "apps",
        "telemetry",
    ],
)
def test_a_host_imports_neither_the_control_nodes_side_of_a_family_nor_a_server(family):
    unwanted = {f"{LIBRARY}._engine.running.run", f"{LIBRARY}._families.{family}.describe", "http.server", "sqlite3"}
    assert not unwanted & loaded_by(f"{LIBRARY}._families.{family}.family")


def test_the_muster_command_imports_no_family_until_it_knows_what_is_asked():
    assert not [name for name in loaded_by(f"{LIBRARY}._cli.main") if "._families." in name]
