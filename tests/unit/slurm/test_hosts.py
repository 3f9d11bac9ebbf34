"""What is checked and installed on each host, where the lab cannot show it."""

from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine.repository import repository_files
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources.system import User
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import packages, preflight
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.host import SlurmHost
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.live import Live
from ansible_collections.muster.hpc.plugins.module_utils._host.cgroups import Cgroups
from ansible_collections.muster.hpc.plugins.module_utils._host.packages import Distribution

C01 = SlurmHost("c01", ["compute"], "c01", primary="head")
LIVE = Live(version="24.05.3", slurm_ids=[64030, 64030])
DEBIAN = Distribution("debian", 13, "apt")
ROCKY = Distribution.described_by('ID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="9.4"\n')


@pytest.mark.parametrize(("offset", "words"), [((400, 401), "399 s ahead of"), ((-401, -400), "400 s behind")])
def test_clocks_too_far_apart_for_munge(offset, words):
    with pytest.raises(MusterError, match=f"c01 is {words} that of head.*time server"):
        preflight.check_clock("c01", "head", offset, (0, 1))


def test_a_slow_connection_or_a_wrong_clock_on_the_control_node_is_no_skew():
    assert preflight.check_clock("c01", "head", (3000, 3600), (3599, 3600)) is None


@pytest.mark.parametrize(
    ("program", "version", "words"),
    [
        ("slurmd", "24.11.0", "newer than slurmctld 24.05.3 on head"),
        ("slurmdbd", "23.11.1", "older"),
        ("slurmd", "21.08.5", "22.05 or later"),
    ],
)
def test_versions_that_cannot_work_together(program, version, words):
    with pytest.raises(MusterError, match=f"c01 has {program} {version}.*{words}"):
        preflight.check_versions(C01, LIVE, {program: version})


def test_an_older_slurmd_and_a_later_patch_are_fine():
    assert preflight.check_versions(C01, LIVE, {"slurmd": "23.11.1", "slurmctld": "24.05.9"}) is None


def test_a_build_without_the_cgroup_v2_plugin_is_refused():
    with pytest.raises(MusterError, match=r"c01 lacks the plugin cgroup_v2.*slurm_confinement: false"):
        preflight.check_plugins(C01, LIVE, {"cgroup_v1"}, Cgroups(2, ()), pmix=True)


def test_a_node_that_cannot_load_the_clusters_mpi_default_is_refused():
    with pytest.raises(MusterError, match="c01 cannot load PMIx"):
        preflight.check_plugins(C01, Live(settings={"MpiDefault": "pmix"}), {"cgroup_v2"}, Cgroups(2, ()), pmix=False)


def test_an_id_that_another_user_has():
    with pytest.raises(MusterError, match="c01 needs the uid 64030 for slurm, and backup has it"):
        preflight.check_user(C01, LIVE, User("slurm", 64030, 64030), None, ["backup", None])


def test_a_pinned_id_never_renumbers_a_user():
    member = SlurmHost("c01", ["compute"], ids={"slurm_munge_uid": 900})
    with pytest.raises(MusterError, match="munge has the uid 101 on c01, and slurm_munge_uid is 900"):
        preflight.check_user(member, LIVE, User("munge", 900), (101, 101), [None, None])


def test_a_controller_name_that_leads_a_node_to_itself_is_refused():
    with pytest.raises(MusterError, match="c01 resolves the controller's address head to itself"):
        preflight.check_controller_path(C01, ["head"], lambda name: ["127.0.1.1"], None, None)


def test_a_controller_that_is_restarting_is_waited_for_and_one_that_stays_shut_is_named():
    def reach(*faults):
        answers, clock = iter(faults), SimpleNamespace(polls=lambda seconds: range(3))
        preflight.check_controller_path(C01, ["head"], lambda name: ["10.0.0.1"], lambda at: next(answers), clock)

    reach("refused", "refused", "")
    with pytest.raises(MusterError, match="c01 cannot reach slurmctld at head: refused"):
        reach("refused", "refused", "refused")


@pytest.mark.parametrize(
    ("member", "distribution", "names"),
    [
        (SlurmHost("h", ["login"], package_source="schedmd"), DEBIAN, "slurm-smd slurm-smd-client slurm-smd-sackd"),
        (SlurmHost("h", ["primary", "login"], package_source="openhpc"), ROCKY, "slurm-ohpc slurm-slurmctld-ohpc"),
        (SlurmHost("h", ["compute"], packages={"compute": ["site-slurmd"]}), ROCKY, "slurm site-slurmd"),
        (SlurmHost("h", ["compute"], package_source="none"), DEBIAN, ""),
    ],
)
def test_package_names(member, distribution, names):
    assert packages.slurm_packages(member, distribution) == names.split()


def test_a_signed_repository_for_dnf():
    key, repository = repository_files("slurm", [{"url": "https://repo.example.org/el9", "signing_key": "KEY"}], ROCKY)
    assert f"gpgcheck=1\ngpgkey=file://{key.path}\n" in repository.content
