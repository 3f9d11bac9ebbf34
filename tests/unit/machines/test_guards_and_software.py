"""The limits on a login node, and each distribution's software."""

from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base import guards
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base.spec import BaseHost, LoginLimits
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_packages.family import FAMILY as PACKAGES
from ansible_collections.muster.hpc.plugins.module_utils._families.software.spec import SoftwareHost
from ansible_collections.muster.hpc.plugins.module_utils._families.software.stages import packages_of
from stand_ins.inventory import inventory_of


@pytest.mark.parametrize(
    ("cpus", "memory_mb", "limits"),
    [(2, 4096, ["100%", "2048M"]), (8, 12288, ["200%", "4096M"]), (64, 262144, ["1600%", "65536M"])],
)
def test_a_users_limits_are_scaled_to_the_host(cpus, memory_mb, limits):
    assert list(guards.scaled_limits(cpus, memory_mb).values())[:2] == limits


@pytest.mark.parametrize(
    ("is_wanted", "cgroups", "is_built", "is_limited"),
    [(None, 2, False, True), (None, 2, True, False), (None, 1, False, False), (True, 2, True, True)],
)
def test_limits_are_on_by_default_only_on_a_new_host_that_can_have_them(
    tmp_path, monkeypatch, is_wanted, cgroups, is_built, is_limited
):
    monkeypatch.setattr(guards, "ROOT", tmp_path)
    monkeypatch.setattr(guards, "find_cgroups", lambda root: SimpleNamespace(version=cgroups, missing=()))
    (tmp_path / "etc/munge").mkdir(parents=True)
    (tmp_path / "etc/munge" / ("munge.key" if is_built else "other")).touch()
    machine = SimpleNamespace(distribution=SimpleNamespace(manager="apt"))
    found = list(guards.resources(BaseHost("login", login_limits=LoginLimits(is_wanted, {}, [])), machine, "deploy"))
    assert [each.content for each in found[:1]] == (["deploy\nroot\n"] if is_limited else [])


@pytest.mark.parametrize(
    ("name", "major", "manager", "runtime"),
    [
        ("debian", 13, "apt", "charliecloud-runtime"),
        ("debian", 14, "apt", "apptainer"),
        ("rocky", 9, "dnf", "apptainer"),
    ],
)
def test_containers_run_on_apptainer_where_there_is_a_package(name, major, manager, runtime):
    distribution = SimpleNamespace(name=name, major=major, manager=manager)
    assert packages_of(SoftwareHost(containers="auto"), distribution)[0] == runtime


@pytest.mark.parametrize("name", ["slurmd-", "-y", "vim=2", "a b", "./x.deb"])
def test_a_package_is_only_a_name_so_that_apt_can_be_made_to_remove_nothing(name):
    with pytest.raises(MusterError, match="Give a package's name"):
        PACKAGES.describe(inventory_of({"slurm_compute": ["c1"]}, {"cluster_packages": {"all": [name]}}))
