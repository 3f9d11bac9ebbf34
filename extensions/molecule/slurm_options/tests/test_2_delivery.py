"""The ways in which the collection reaches an admin: every command of the README, in a fresh clone."""

import re
import shutil

import pytest
from lab.cluster import Run, commit_a_copy
from lab.hosts import CHECKOUT

COMMANDS = [
    line.partition("#")[0].strip()
    for block in re.findall(r"(?s)```sh\n(.*?)```", (CHECKOUT / "README.md").read_text())
    for line in block.splitlines()
]


@pytest.fixture(name="clone", scope="module")
def plain_clone(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone") / "my hpc project"
    Run.of(["git", "clone", "--quiet", commit_a_copy(tmp_path_factory.mktemp("origin")), clone]).succeeded()
    return clone


def test_every_command_of_the_readme(cluster, clone, tmp_path):
    """Its inventory `hosts` is this scenario's. `make test` and `make matrix` are dry runs, or this would not end."""
    runs, installed = {}, {"ANSIBLE_COLLECTIONS_PATH": str(tmp_path / "installed")}
    try:
        for at, command in enumerate(COMMANDS):
            shutil.copy(cluster.lab.inventory, clone / "hosts")
            with (clone / "hosts").open("a") as hosts:
                hosts.write(f"slurm_controller: {{vars: {{slurm_conf: {{KillWait: {40 + at}}}}}}}\n")
            line = re.sub(r"make (test|matrix)", r"make --dry-run \1", command)
            elsewhere = installed if "muster.hpc" in command or "galaxy" in command else {}
            runs[command] = Run.of(["sh", "-c", line], cwd=clone, **elsewhere).succeeded()
            if "-i hosts" in command:
                assert cluster.setting("KillWait") == f"{40 + at} sec"
    finally:
        Run.of(["make", "clean"], cwd=clone).succeeded()
    assert "c[01-02] COMPLETED" in runs["make cluster"].text
    assert next(run for command, run in runs.items() if "inventories/lab" in command).changed == set()
    assert sorted(next(run for command, run in runs.items() if "srun" in command).output.split()) == ["c01", "c02"]


def test_a_collection_installed_from_git_runs_from_outside_the_checkout(cluster, clone, tmp_path):
    elsewhere = {"cwd": tmp_path, "ANSIBLE_COLLECTIONS_PATH": str(tmp_path / "installed")}
    Run.of(["ansible-galaxy", "collection", "install", f"git+{clone.as_uri()}"], **elsewhere).succeeded()
    shutil.rmtree(clone)
    inventory = cluster.inventory(variables={"slurm_conf": {"KillWait": 33}})
    Run.of(["ansible-playbook", *inventory, "muster.hpc.site"], **elsewhere).succeeded()
    assert cluster.setting("KillWait") == "33 sec"
