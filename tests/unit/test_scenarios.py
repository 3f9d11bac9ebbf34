"""No scenario or test is left out by accident."""

import glob
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from ansible_collections.muster.hpc.plugins.module_utils._families.apps.stages import PACKAGES
from lab.image import PREINSTALLED

CHECKOUT = Path(__file__).resolve().parents[2]
SCENARIOS = sorted(CHECKOUT.glob("extensions/molecule/*/molecule.yml"))


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: path.parent.name)
def test_every_scenario_finds_its_tests(path):
    """Molecule calls a scenario successful when it finds no test, and drops a pattern that matches nothing."""
    verifier = yaml.safe_load(path.read_text()).get("verifier", {})
    folder = glob.escape(str(path.parent / verifier.get("directory", "tests")))
    for pattern in ["test_*.py", *verifier.get("additional_files_or_dirs", [])]:
        # As Molecule looks, where .. leads nowhere from a folder that is missing.
        assert glob.glob(f"{folder}/{pattern}"), pattern  # noqa: PTH207


def commands_of(target):
    # The make that runs these tests must not hand its jobs and variables on.
    environment = {"PATH": os.environ["PATH"]}
    return subprocess.check_output(["make", "--dry-run", target], cwd=CHECKOUT, env=environment, text=True)


def scenarios_of(target):
    """Each as its name and the ansible-core that it runs with, which is empty for that of the tools."""
    runs = re.findall(r"LAB_ANSIBLE=(\w*) .*--scenario-name (\w+)", commands_of(target))
    return sorted((name, core) for core, name in runs)


def test_make_matrix_has_the_other_versions():
    assert scenarios_of("matrix") == [
        ("active_directory", ""),
        ("awx", "newest"),
        ("enterprise_linux", ""),
        ("from_release", ""),
        ("lost_head", ""),
        ("machines", "oldest"),
        ("portal_sso", ""),
        ("slurm_debian12", ""),
        ("upgrade", ""),
    ]
    assert set(re.findall(r"\.venv/(\w+)/bin/pytest", commands_of("matrix"))) == {"oldest", "newest", "library"}


def test_make_test_runs_every_other_scenario_once_but_that_on_emulated_machines():
    in_matrix = {name for name, core in scenarios_of("matrix") if not core}
    others = {path.parent.name for path in SCENARIOS} - in_matrix - {"vm"}
    assert scenarios_of("test") == [(name, "") for name in sorted(others)]


def test_each_test_of_the_debian_12_scenario_has_the_marker_that_selects_it():
    for path in CHECKOUT.glob("extensions/molecule/slurm_debian12/tests/test_*.py"):
        source = path.read_text()
        assert source.count("@pytest.mark.each_version") == source.count("def test_"), path.name


def test_the_image_for_apps_has_only_what_muster_installs_and_the_tests_own_tools():
    """Else its sessions would not show that Muster's list is enough."""
    ours = set(" ".join(PACKAGES["apt"].values()).split())
    assert set(PREINSTALLED["apps"].packages.split()) - ours == {"x11-utils", "tcpdump"}
