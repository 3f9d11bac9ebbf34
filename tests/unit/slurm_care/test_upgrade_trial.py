"""What the trial makes of the new packages' files, of two queues, and of many hosts' findings."""

from dataclasses import replace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import Job
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.upgrade_trial import conclude
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.upgrade_trial_host import (
    Findings,
    lost_jobs,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.upgrade_trial_plugins import Plugins
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.host import SlurmHost
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.shadow.files import Files
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.shadow.view import Binaries

OLD = "auth_munge mpi_pmix mpi_pmi2 job_container_tmpfs gpu_nvml jobcomp_kafka task_cgroup task_cray_aries"
NEW = "auth_munge mpi_pmi2 mpi_newer namespace_tmpfs task_cgroup"


def put(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names.split():
        (folder / f"{name}.so").touch()
    return [folder / f"{name}.so" for name in names.split()]


@pytest.fixture(name="lost")
def refusals_of_a_host(tmp_path):
    folder, unpacked = tmp_path / "lib/slurm", tmp_path / "unpacked"
    packaged = put(folder, OLD)
    put(folder, "job_submit_site")
    put(unpacked / folder.relative_to("/"), NEW)

    def lost(conf, part="compute", gres="", keeps_version=False):
        files = Files(tmp_path, {"slurm.conf": conf, "gres.conf": gres})
        plugins = Plugins(files, folder, Binaries(unpacked, packaged), keeps_version)
        return " ".join(plugins.lost(SlurmHost(name="h", parts=[part]), "26.05.5").values())

    return lost


def test_a_missing_mpi_plugin_is_refused_with_the_choices_that_both_releases_have(lost):
    assert lost("MpiDefault=pmix", "login").startswith(
        "MpiDefault names pmix, which the packages of Slurm 26.05.5 lack. Set MpiDefault to one of pmi2, none in"
    )


@pytest.mark.parametrize(
    ("conf", "part", "named"),
    [
        ("TaskPlugin=task/cgroup,task/cray_aries", "compute", "task/cray_aries"),
        ("JobCompType=jobcomp/kafka", "backup", "jobcomp/kafka"),
    ],
)
def test_a_plugin_that_no_shadow_loads_is_missed_all_the_same(lost, conf, part, named):
    assert f"names {named}, which" in lost(conf, part)


def test_the_plugin_that_detects_gpus_is_missed(lost):
    assert "in slurm_gres_conf" in lost("", gres="NodeName=g1 AutoDetect=nvml")


@pytest.mark.parametrize(
    "conf", ["MpiDefault=pmi2", "MpiDefault=none", "JobContainerType=job_container/tmpfs", "JobCompType=jobcomp/kafka"]
)
def test_a_plugin_that_stays_is_renamed_or_is_not_this_hosts_passes(lost, conf):
    assert not lost(conf)


def test_a_sites_own_plugin_is_refused_unless_the_version_stays(lost):
    assert "job_submit_site.so is not built for Slurm 26.05.5" in lost("JobSubmitPlugins=site", "primary")
    assert not lost("JobSubmitPlugins=site", "primary", keeps_version=True)


def test_the_fix_that_the_refusal_names_works(lost, tmp_path):
    put(tmp_path / "next", "job_submit_site")
    assert not lost(f"JobSubmitPlugins=site\nPluginDir={tmp_path}/lib/slurm:{tmp_path}/next", "primary")


RUNNING, QUEUED = Job(1, "1"), Job(2, "2", state="PENDING", reason="Resources")


@pytest.mark.parametrize(
    ("after", "lost"),
    [
        ([RUNNING, replace(QUEUED, reason="Priority")], []),
        ([QUEUED], [RUNNING]),
        ([replace(RUNNING, state="COMPLETING"), QUEUED], [RUNNING]),
        ([replace(RUNNING, state="PENDING"), QUEUED], [RUNNING]),
        ([RUNNING, replace(QUEUED, reason="JobHeldAdmin")], [QUEUED]),
    ],
)
def test_a_job_is_lost_if_the_new_release_ends_requeues_or_holds_it(after, lost):
    assert lost_jobs([RUNNING, QUEUED, Job(3, "3", state="COMPLETING")], after) == lost


def test_hosts_with_one_fault_are_named_together_and_no_flag_overrules_it():
    found = {f"c{n:03}": Findings(refusals=["No pmix."]) for n in range(1, 501)} | {"head": Findings(["Bad QOS."])}
    with pytest.raises(MusterError, match=r"On c\[001-500\]: No pmix. On head: Bad QOS."):
        conclude(found, allow_untried=True)


def test_a_host_without_a_trial_stops_the_run_unless_the_admin_allows_it():
    found = {"c1": Findings(untried=["No sandbox."]), "c2": Findings(warnings=["Defunct."])}
    with pytest.raises(MusterError, match=r"On c1: No sandbox.*allow_untried=true"):
        conclude(found, allow_untried=False)
    assert conclude(found, allow_untried=True) == ["On c1: No sandbox.", "On c2: Defunct."]
