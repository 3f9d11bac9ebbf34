"""What Slurm 25.05 to 26.05 have renamed, added and opened."""

from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import Job
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import partitions
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.changes import (
    Action,
    Configuration,
    action_for,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.defaults import Abilities
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.hazards import Queue, check_harmless, hazards
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import Record
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.render import render
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.request import merge

OLD, NEW = (24, 11), (26, 5)
NODES = "NodeName=c[01-02]\nPartitionName=batch Nodes=ALL"


def written(release, **asked):
    asked = {"controllers": [{"name": "head", "hostname": "head"}], "nodes": {"c01": {}}, **asked}
    return Configuration.of(render(merge(Record(), asked, pmix=False, resolves=bool).record, Abilities(release)))


def by_hand(text="", cgroup=""):
    return Configuration.of({"slurm.conf": f"{NODES} {text}", "cgroup.conf": cgroup})


def check(before, after, jobs=(), **versions):
    nodes = [SimpleNamespace(name=name, version=each, responding=True, flags=()) for name, each in versions.items()]
    slurm = SimpleNamespace(jobs=lambda: list(jobs), nodes=lambda: nodes)
    check_harmless(hazards(before, after), Queue(slurm))


def test_an_upgrade_changes_no_file():
    assert written(OLD).files == written(NEW).files


@pytest.mark.parametrize("release", [OLD, NEW])
@pytest.mark.parametrize("key", ["JobContainerType", "NamespaceType"])
@pytest.mark.parametrize("plugin", ["job_container/tmpfs", "namespace/tmpfs"])
def test_either_name_of_tmpfs_is_written_as_every_release_reads_it(release, key, plugin):
    conf = written(release, conf={key: plugin}).conf
    assert (conf.get("JobContainerType"), conf.get("NamespaceType")) == ("job_container/tmpfs", "")


def test_a_plugin_that_has_no_old_name_keeps_the_new():
    assert written(NEW, conf={"NamespaceType": "namespace/linux"}).conf.get("NamespaceType") == "namespace/linux"


def test_no_topology_is_written_as_every_release_reads_it():
    assert written(OLD, conf={"TopologyPlugin": "topology/flat"}).conf.get("TopologyPlugin") == "topology/none"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (by_hand(), by_hand("\nNamespaceType=namespace/tmpfs")),
        (by_hand(), by_hand("\nJobContainerType=job_container/tmpfs")),
        (by_hand("\nNamespaceType=tmpfs"), by_hand()),
        (by_hand("\nJobContainerType=tmpfs"), by_hand("\nJobContainerType=tmpfs\nNamespaceType=linux")),
        (by_hand(), by_hand("\nTLSType=tls/s2n")),
        (by_hand(), by_hand(cgroup="CgroupSlice=hpc.slice")),
        (by_hand(), by_hand(cgroup="CgroupJobIdPaths=YES")),
    ],
)
def test_what_running_jobs_live_in_changes_only_on_empty_nodes(before, after):
    with pytest.raises(MusterError, match=r"would end job long\."):
        check(before, after, [Job(1, "long", nodes=("c01",)), Job(2, "waiting")])
    check(before, after, [Job(2, "waiting")])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("\nJobContainerType=job_container/tmpfs", "\nNamespaceType=namespace/tmpfs"),
        ("\nJobContainerType=job_container/none", ""),
    ],
)
def test_another_name_for_the_same_namespace_is_no_change(before, after):
    check(by_hand(before), by_hand(after), [Job(1, "long", nodes=("c01",))], c01="26.05.5")
    assert action_for(by_hand(before), by_hand(after), NEW) is Action.NONE


@pytest.mark.parametrize(
    ("after", "key"),
    [
        (by_hand("\nHealthCheckTimeout=90"), "HealthCheckTimeout"),
        (by_hand("Exclusive=USER"), "Exclusive"),
        (by_hand(cgroup="EnableExtraControllers=io"), "EnableExtraControllers"),
    ],
)
def test_a_new_setting_waits_for_the_last_node_of_an_upgrade(after, key):
    with pytest.raises(MusterError, match=f"setting {key} would stop slurmd and every srun on c02,"):
        check(by_hand(), after, c01="26.05.5", c02="24.11.5")
    check(by_hand(), after, c01="26.05.5", c02="")


@pytest.mark.parametrize(
    ("release", "conf", "expected"),
    [
        (NEW, {}, "disable_http"),
        (NEW, {"CommunicationParameters": "EnableIPv6"}, "EnableIPv6,disable_http"),
        (NEW, {"MetricsType": "metrics/openmetrics"}, ""),
        (NEW, {"CommunicationParameters": None}, ""),
        ((22, 5), {}, ""),
    ],
)
def test_slurms_ports_answer_no_http_unless_asked(release, conf, expected):
    assert written(release, conf=conf).conf.get("CommunicationParameters") == expected


def test_exclusive_takes_yamls_no():
    assert (
        written(NEW, partitions={"p": {"hosts": "c01", "Exclusive": False}}).conf.partitions["p"]["exclusive"] == "NO"
    )


def controller(version, **shown):
    return SimpleNamespace(
        config=lambda: {"SLURM_VERSION": version}, partition_settings=lambda: {"batch": {"State": "UP", **shown}}
    )


def test_a_new_releases_words_for_a_partition_are_no_edit(tmp_path):
    conf = by_hand().conf
    partitions.remember(controller("24.11.5", ExclusiveUser="NO"), conf, tmp_path)

    assert partitions.drift(controller("26.05.5", Exclusive="NO"), conf, tmp_path) == partitions.Drift(known=False)
    assert "ExclusiveUser=YES" in partitions.drift(controller("24.11.5", ExclusiveUser="YES"), conf, tmp_path).edits[0]
