"""From a site's files to an inventory, and back."""

import re
from dataclasses import replace

import pytest
import yaml
from ansible.plugins.inventory import expand_hostname_range
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care import adoption
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.adopted_inventory import (
    ranges,
    verified_options,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.takeover import (
    HostSurvey,
    read_configuration,
)
from hypothesis import given
from hypothesis import strategies as st
from lab.cluster import Run

FILES = {
    "slurm.conf": """\
ClusterName=Physics
ControlMachine=head
ControlAddr=10.0.0.1
BackupController=spare
TaskPlugin=task/affinity
TaskPlugin=task/none   # the last counts
JobCompLoc=/var/log/{{jobs}}\\#1
FastSchedule=1
MaxNodeCount=100
NodeName=DEFAULT CPUs =4 \\
  RealMemory=1000
NodeName=c[08-11] NodeAddr=10.0.1.[8-11]
NodeName=g1 Gres=gpu:2 CPUs=8
NodeName=cloud[1-2] State=CLOUD
NodeName=vm[1-2] NodeHostname=box Port=[7001-7002]
NodeSet=fast Nodes=c[08-09]
DownNodes=c10 State=DRAIN Reason="bad fan"
include parts.conf
Include auto.conf
""",
    "parts.conf": "PartitionName=DEFAULT MaxTime=12:00:00\nPartitionName=p Nodes=fast,g1 Default=yes\n"
    "PartitionName=q\n",
    "auto.conf": "# Generated: do not edit\nSuspendTime=600\n",
    "gres.conf": "NodeName=g1 Name=gpu File=/dev/nvidia[0-1]\n",
    "cgroup.conf": "ConstrainCores=yes\n",
    "oci.conf": "",
}


def found_in(folder, change=lambda text: text):
    for name, text in FILES.items():
        (folder / name).write_bytes(change(text).encode())
    return read_configuration(folder / "slurm.conf")


def adopted_from(folder, change=lambda text: text):
    found = found_in(folder, change)
    adopted = adoption.adopt(found, None)
    verified_options(adopted, found.files)
    return adopted


def test_each_kind_of_line_gets_its_variable(tmp_path):
    adopted = adopted_from(tmp_path)
    variables = adopted.variables
    assert adopted.groups["slurm_controller"] == ["head", "spare"]
    assert adopted.groups["slurm_compute"] == ["c08", "c09", "c10", "c11", "g1"]
    assert adopted.host_variables["c09"] == {"slurm_node_conf_own": {"NodeAddr": "10.0.1.9"}}
    assert variables["slurm_extra_nodes"]["cloud[1-2]"] == {"CPUs": "4", "RealMemory": "1000", "State": "CLOUD"}
    assert variables["slurm_extra_nodes"]["vm2"]["Port"] == "7002"
    assert variables["slurm_node_sets"] == {"fast": {"Nodes": "c[08-09]"}}
    assert (variables["slurm_includes"], variables["slurm_max_nodes"]) == (["auto.conf"], 100)
    assert variables["slurm_partitions"]["q"] == {"Nodes": "", "MaxTime": "12:00:00"}
    assert variables["slurm_conf"]["TaskPlugin"] == "task/none"
    for words in ("FastSchedule", "vm[1-2] share hosts", "cloud[1-2] has no host", "auto.conf stays", "oci.conf stays"):
        assert words in " ".join(adopted.notes)


@given(
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from([str, str.upper, str.lower]),
    st.booleans(),
)
def test_files_as_people_type_them_read_the_same(tmp_path_factory, line_end, mark, case, spaced):
    def retyped(text):
        text = re.sub(r"(?<![\w/])\w+(?= ?=)", lambda key: case(key[0]), text)
        return mark + re.sub(r"(?<!\\)\n", " \n\n" if spaced else "\n", text).replace("\n", line_end)

    clean, typed = (adopted_from(tmp_path_factory.mktemp("conf"), change) for change in (str, retyped))
    for part in ("variables", "groups", "group_variables", "host_variables"):
        assert yaml.safe_load(yaml.safe_dump(getattr(typed, part)).lower()) == yaml.safe_load(
            yaml.safe_dump(getattr(clean, part)).lower()
        )


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("parts.conf", "gone.conf", "includes gone.conf, and there is no"),
        ("ClusterName", "C\0l\0", "Save it as UTF-8"),
        ("SuspendTime=600", "NodeName=late", "would not reproduce late"),
        ("SuspendTime=600", "Include auto.conf", "nested over 10"),
        ("\n", "\r", "lone carriage return"),
        ("FastSchedule=1", "FastSchedule", "Write Key=Value"),
    ],
)
def test_what_cannot_be_reproduced_is_named(tmp_path, old, new, words):
    with pytest.raises(MusterError, match=words):
        adopted_from(tmp_path, lambda text: text.replace(old, new))


def test_the_nodes_own_gres_files_are_merged_and_other_hosts_are_sorted(tmp_path):
    def host(name, *daemons, **more):
        usual = HostSurvey(name, list(daemons), conf_dir="/etc/slurm", munge_key="k", digests={"slurm.conf": "s"})
        return replace(usual, **more)

    found = replace(found_in(tmp_path), slurm_uid=990, partitions=["p", "q", "byhand"])
    hosts = {
        "head": host("head", "slurmctld", controller=found),
        "spare": host("spare"),
        "10.0.2.1": host("g1", "slurmd", gres_conf="Name=gpu File=/dev/nvidia[2-3]"),
        "login": host("login", prefix="/opt/slurm", package_source="none", conf_dir="/opt/slurm/etc"),
        "stranger": host("stranger", munge_key="other"),
        "web": HostSurvey(),
    }
    adopted = adoption.adopt(found, hosts)
    verified_options(adopted, found.files)
    assert adopted.variables["slurm_shared_gres_conf"] == ["NodeName=g1 Name=gpu File=/dev/nvidia[2-3]"]
    assert adopted.host_variables["10.0.2.1"] == {"slurm_node_name": "g1", "slurm_node_conf_own": {"NodeAddr": None}}
    assert adopted.host_variables["login"] == {"slurm_package_source": "none", "slurm_prefix": "/opt/slurm"}
    assert (adopted.groups["slurm_login"], adopted.variables["slurm_uid"]) == (["login"], 990)
    for words in ("byhand was made with scontrol", "stranger has no Slurm, or another munge key", "web has no Slurm"):
        assert words in " ".join(adopted.notes)


@given(
    st.sets(st.from_regex(r"[ab]-?[0-9]{0,3}", fullmatch=True), max_size=30)
    | st.just({"c8", "c9", "c10", "d099", "d100"})
)
def test_ansible_expands_the_ranges_to_the_same_names(names):
    expanded = [name for each in ranges(names) for name in (expand_hostname_range(each) if "[" in each else [each])]
    assert sorted(expanded) == sorted(names)


def test_ansible_reads_the_written_inventory_as_it_was_meant(tmp_path):
    found_in(tmp_path)
    adopt = [
        "ansible-playbook",
        "playbooks/adopt.yml",
        f"-eadopt_from={tmp_path}/slurm.conf",
        f"-eadopt_to={tmp_path}/new",
    ]
    Run.of(adopt).succeeded()
    Run.of(adopt).refused("nothing is overwritten")
    shown = "{{ slurm_conf.JobCompLoc }} {{ slurm_partitions.p.MaxTime }} {{ slurm_node_conf.CPUs }}"
    play = {"hosts": "c10", "gather_facts": False, "tasks": [{"ansible.builtin.debug": {"msg": shown}}]}
    (tmp_path / "own.yml").write_text(yaml.safe_dump([play]))
    run = Run.of(["ansible-playbook", "-i", tmp_path / "new/hosts.yml", tmp_path / "own.yml"])
    assert "/var/log/{{jobs}}#1 12:00:00 4" in run.succeeded().text
    site = ["ansible-playbook", "-i", tmp_path / "new/hosts.yml", "site.yml", "-eansible_ssh_executable=false"]
    assert "Look at the heads" in Run.of(site).refused().text


@pytest.mark.parametrize(
    ("old", "new"),
    [("include parts.conf", "include /etc/slurm/parts.conf"), ("ClusterName=Physics", "ClusterName=hpc2.5")],
)
def test_a_copy_of_ordinary_files_is_adopted(tmp_path, old, new):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text.replace(old, new))
    found = read_configuration(tmp_path / "slurm.conf", is_a_copy=True)
    adopted = adoption.adopt(found, None)
    verified_options(adopted, found.files)
    assert list(adopted.variables["slurm_partitions"]) == ["p", "q"]


def test_one_machine_that_calls_itself_localhost_is_adopted(tmp_path):
    (tmp_path / "slurm.conf").write_text("ClusterName=c\nControlMachine=localhost\nNodeName=box CPUs=4\n")
    found = read_configuration(tmp_path / "slurm.conf")
    adopted = adoption.adopt(found, None)
    verified_options(adopted, found.files)
    assert adopted.groups["slurm_controller"] == ["box"]


def test_the_settings_on_which_a_current_slurm_exits_are_noted(tmp_path):
    def with_old_settings(text):
        text = text.replace("ConstrainCores=yes", "TaskAffinity=no\nCgroupReleaseAgentDir=/etc/slurm/cgroup")
        return text.replace("FastSchedule=1", "TaskPluginParam=Sched")

    notes = " ".join(adopted_from(tmp_path, with_old_settings).notes)
    assert all(f"exits on {key}" in notes for key in ("TaskPluginParam=Sched", "TaskAffinity", "CgroupReleaseAgentDir"))


def test_slurms_two_names_for_one_key_are_one_key(tmp_path):
    lines = "NodeName=DEFAULT Procs=4 Feature=old\nNodeName=n1 CPUs=8 Features=new\nPartitionName=p Nodes=n1 Shared=YES"
    (tmp_path / "slurm.conf").write_text(f"ClusterName=c\nSlurmctldHost=head\n{lines}\n")
    found = read_configuration(tmp_path / "slurm.conf")
    adopted = adoption.adopt(found, None)
    written = str(verified_options(adopted, found.files))
    assert [word in written for word in ("Procs", "old", "Shared", "new", "OverSubscribe")] == [False] * 3 + [True] * 2
