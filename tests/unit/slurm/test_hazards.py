"""Which changes are refused, on a made-up queue. The scenario slurm tries the chief ones on a real one."""

import os
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm import commitments
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.commitments import Allocation, Reservation
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.conffile import SlurmConf
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import Job
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import budgets, head, partitions, programs
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.account_tree import declared_tree
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.changes import Configuration
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.hazards import (
    Queue,
    check_harmless,
    hazards,
    objections,
    reshaping,
)
from hypothesis import given
from hypothesis import strategies as st

BASE = """ClusterName=c
GresTypes=gpu
Licenses=matlab:4
MaxJobCount=50000
OverTimeLimit=60
NodeName=c01 NodeAddr=127.0.0.1 CPUs=4
NodeName=g01 NodeAddr=127.0.0.2 Gres=gpu:1
NodeName=r01 CPUs=4
NodeName=silent NodeAddr=127.0.0.4
PartitionName=batch Nodes=ALL
PartitionName=course Nodes=r01
"""
RUNNING = Job(1, "running", user="ann", account="lab", partitions=("batch",), nodes=("c01",), time_limit_seconds=600)
JOBS = [
    RUNNING,
    Job(2, "queued", user="bob", partitions=("batch",), required_nodes=("g01",)),
    Job(3, "gpu", user="bob", partitions=("batch",), gres=("gpu",)),
    Job(4, "unheard", partitions=("batch",), nodes=("silent",)),
]
SLURM = SimpleNamespace(
    jobs=lambda: JOBS,
    job_count=lambda: 9999,
    printed=lambda *command: "",
    reservations=lambda: [Reservation("class", ("r01",), "course", ("matlab",))],
    nodes=lambda: [SimpleNamespace(name=name, responding=name != "silent") for name in ("c01", "silent")],
    allocations=lambda: {1: Allocation("7", 900, {"cpu": 4})},
    usage=lambda: {("account", "top", ""): {"cpu": 950}},
)


def check(old, new):
    before, after = (
        Configuration.of({"slurm.conf": text}) for text in (BASE, BASE.replace(old, new) if old else BASE + new)
    )
    check_harmless([*hazards(before, after), *reshaping(before, after)], Queue(SLURM))


@pytest.mark.parametrize(
    ("old", "new", "harm"),
    [
        ("", "SelectType=select/linear", "end job running, queued, gpu, unheard\\."),
        ("", "AuthType=auth/slurm", "end job running, unheard\\."),
        ("", "ProctrackType=proctrack/pgid", "end job running, unheard\\."),
        ("127.0.0.1 CPUs=4", "127.0.0.1 CPUs=8", "end job running\\."),
        ("NodeName=g01", "#", "removing g01 would end job queued\\."),
        ("GresTypes=gpu", "", "end job gpu\\."),
        ("MaxJobCount=50000", "", "from 50000 to its default would drop some of 9999 jobs"),
        ("MaxJobCount=50000", "maxjobcount=8k", "drop some of 9999 jobs"),
        ("NodeName=c01", "NodeName=c01 state=Down", "the state DOWN would end job running\\."),
        ("NodeName=c01", "NodeName=c01 State=CLOUD", "the state CLOUD would end job running\\."),
        ("NodeName=c01", "NodeName=DEFAULT State=FUTURE\nNodeName=c01", "FUTURE would end job running, unheard"),
        ("", "DownNodes=c01", "the state DOWN would end job running\\."),
        ("", "downnodes=c[01-02] state=down Reason=x", "end job running\\."),
        ("NodeAddr=127.0.0.1", "NodeAddr=127.0.0.9", "to 127.0.0.9:6818 would end job running\\."),
        ("NodeAddr=127.0.0.1", "NodeHostname=127.0.0.9", "end job running\\."),
        ("NodeName=c01", "NodeName=c01 Port=7000", "to 127.0.0.1:7000 would end job running\\."),
        ("", "SlurmdTimeout=10", "end job unheard\\."),
        ("OverTimeLimit=60", "", "OverTimeLimit of partition batch, course would end job running\\."),
        ("Nodes=ALL", "Nodes=ALL OverTimeLimit=4", "end job running\\."),
        ("PartitionName=course", "#", "delete the reservation class"),
        ("NodeName=r01", "#", "delete the reservation class"),
        ("matlab:4", "stata:4", "dropping matlab from Licenses would shrink or delete the reservation class"),
        ("", "AccountingStorageEnforce=safe", "strand job queued, gpu, since bob has no such association"),
    ],
)
def test_a_change_that_ends_a_job_or_a_reservation_is_refused(old, new, harm):
    with pytest.raises(MusterError, match=harm):
        check(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", "KillWait=5\nNodeName=c09"),
        ("MaxJobCount=50000", "MaxJobCount=20000"),
        ("NodeName=c01", "NodeName=c01 State=DRAIN"),
        ("NodeName=g01", "NodeName=g01 State=DOWN"),
        ("", "DownNodes=c01 State=FAIL Reason=x"),
        ("NodeAddr=127.0.0.1", "NodeAddr=127.1"),
        ("NodeAddr=127.0.0.2", "NodeAddr=127.0.0.9"),
        ("NodeAddr=127.0.0.4", "NodeAddr=127.0.0.9"),
        ("OverTimeLimit=60", "OverTimeLimit=6"),
        ("", "SlurmdTimeout=0"),
    ],
)
def test_a_change_that_ends_none_is_not(old, new):
    assert check(old, new) is None


def hazards_of(more):
    return hazards(*(Configuration.of({"slurm.conf": text}) for text in (BASE, BASE + more)))


def test_every_objection_gives_its_jobs_with_their_fates():
    found = objections(hazards_of("SelectType=select/linear\nAccountingStorageEnforce=safe"), Queue(SLURM))
    assert [[(job.label, job.user, job.fate) for job in each.harm.jobs][:2] for each in found] == [
        [("running", "ann", "ends"), ("queued", "bob", "vanishes")],
        [("queued", "bob", "waits"), ("gpu", "bob", "waits")],
    ]


def test_the_loss_of_queued_jobs_alone_can_be_allowed():
    found = hazards(*(Configuration.of({"slurm.conf": text}) for text in (BASE, BASE.replace("GresTypes=gpu", ""))))
    assert [each.harm.only_strands for each in objections(found, Queue(SLURM))] == [True]


def test_stranding_can_be_allowed_and_ending_cannot():
    check_harmless(hazards_of("AccountingStorageEnforce=safe"), Queue(SLURM), allow_stranding=True)
    with pytest.raises(MusterError, match="would end job"):
        check_harmless(hazards_of("SelectType=select/linear"), Queue(SLURM), allow_stranding=True)


def ended(before, after, enforce=("limits", "limits")):
    rules = [
        budgets.Rules(declared_tree(tree, "it"), word, {"batch": "P"}) for tree, word in zip((before, after), enforce)
    ]
    return budgets.ended_by(*rules, [replace(RUNNING, time_limit_seconds=1800, qos="q")], SLURM)


def accounts(top=None, lab=None, ann=None, **qos):
    return {
        "accounts": {"top": {**(top or {}), "accounts": {"lab": {**(lab or {}), "users": {"ann": ann}}}}},
        "qos": qos,
    }


@pytest.mark.parametrize(
    ("after", "limit"),
    [
        (accounts(ann={"MaxTRESMins": "cpu=119"}), "MaxTRESMinsPerJob of ann in lab (cpu=119)"),
        (accounts(top={"GrpTRESMins": "cpu=1000"}), "GrpTRESMins of the account top (cpu=1000)"),
        (accounts(lab={"GrpWall": 15}), "GrpWall of the account lab (15 minutes)"),
        (accounts(q={"GrpTRESMins": "cpu=60"}), "GrpTRESMins of the QOS q (cpu=60)"),
        (accounts(p={"MaxTRESMins": "cpu=1"}), "MaxTRESMinsPerJob of the QOS p (cpu=1)"),
        (accounts(ann={"MaxTRESMins": "cpu=120"}), ""),
        (accounts(top={"GrpTRESMins": "cpu=1011"}), ""),
        (accounts(lab={"GrpTRESMins": "gres/gpu=1", "MaxJobs": 0, "MaxWall": 1}, other={"GrpWall": 1}), ""),
    ],
)
def test_a_new_limit_on_minutes_ends_the_jobs_that_can_reach_it(after, limit):
    assert ended(accounts(), after) == (limit and f"end job running, at the {limit}")


def test_an_old_limit_ends_jobs_once_nothing_stands_in_its_place():
    tight = accounts(lab={"GrpWall": 1})
    assert not ended(tight, tight)
    assert not ended(accounts(), tight, ("limits", "limits,safe"))
    assert all(ended(tight, tight, words) for words in (("all", "2"), ("associations", "Limits"), ("safe", "limits")))
    assert ended(accounts(lab={"GrpWall": 1}, q={"GrpWall": "1-0"}), tight)


@pytest.mark.parametrize(
    ("key", "part"),
    [
        *((key, "compute") for key in ("prolog", "Epilog", "TaskProlog", "UnkillableStepProgram", "RebootProgram")),
        *((key, "primary") for key in ("PrologSlurmctld", "MailProg", "ResumeProgram", "ResvEpilog")),
        ("SrunProlog", "login"),
    ],
)
def test_a_program_that_its_host_lacks_or_cannot_execute_is_refused(tmp_path, key, part):
    conf = SlurmConf.parse(f"{key}={tmp_path}/run")
    assert programs.named(conf, ["database"]) == {}
    for mode in (None, 0o644):
        if mode:
            (tmp_path / "run").touch(mode)
        with pytest.raises(MusterError, match=f"(?i)h1 lacks .*/run, which {key} names"):
            programs.check_present("h1", programs.named(conf, [part]), tmp_path)
    (tmp_path / "run").chmod(0o755)
    assert programs.missing([f"{tmp_path}/run", f"{tmp_path}/r*", f"{tmp_path}/x*"], tmp_path) == [f"{tmp_path}/x*"]


@pytest.mark.parametrize(
    ("disk", "words"),
    [({"f_bavail": 100}, "has 0 MB free"), ({"f_favail": 0}, "room for 0 more files"), ({"f_flag": 1}, "read-only")],
)
def test_a_state_folder_that_cannot_take_the_queue_is_refused(tmp_path, monkeypatch, disk, words):
    healthy = {"f_flag": 0, "f_files": 999, "f_favail": 900, "f_bavail": 9999, "f_frsize": 4096}
    monkeypatch.setattr(os, "statvfs", lambda path: SimpleNamespace(**healthy))
    head.check_room(tmp_path)
    healthy |= disk
    with pytest.raises(MusterError, match=words):
        head.check_room(tmp_path)


def test_a_restart_loads_closed_partitions_as_closed():
    text = partitions.with_states("PartitionName=a state=UP Nodes=ALL\nPartitionName=b\n", {"a": "DOWN"})
    assert SlurmConf.parse(text).partitions == {"a": {"nodes": "ALL", "state": "DOWN"}, "b": {}}


@given(st.text(st.characters(exclude_categories=["Cc", "Cs", "Zl", "Zp"])))
def test_no_comment_poses_as_a_field(comment):
    line = "ReservationName=r Nodes=c[1-2] PartitionName=(null) Users=(null) Accounts=-a,-b Licenses=m:2,n Comment="
    assert commitments.parse_reservations(f"{line}{comment} Nodes=x\n") == [
        Reservation("r", ("c1", "c2"), "", ("m", "n"), ("a", "b"))
    ]
    line = (
        "ClusterName=c Account=a UserName=Ann(5) Partition= GrpWall=N(1.50) GrpTRESMins=cpu=9(3),gres/gpu=N(0) Comment="
    )
    assert commitments.parse_usage(f"{line}{comment} Account=x\n") == {
        ("account", "a", "ann"): {"cpu": 3, "gres/gpu": 0, "wall": 1.5}
    }


@given(st.text("019|:-=,cpuG \n", max_size=24))
def test_allocations_are_read_or_refused(text):
    try:
        found = commitments.parse_allocations(f"5|7|1-00:00:01|cpu=2,mem=1G|\n{text}")
    except MusterError:
        return
    assert found[5] == Allocation("7", 86401, {"cpu": 2, "mem": 1024})


@pytest.mark.parametrize(
    ("after", "is_refused"),
    [("", True), ("MaxNodeCount=5", True), ("MaxNodeCount=6", False), ("MaxNodeCount=9\nNodeName=new[1-4]", True)],
)
def test_busy_dynamic_nodes_keep_their_room_under_max_node_count(after, is_refused):
    slurm = SimpleNamespace(
        jobs=lambda: [Job(1, "cloudy", nodes=("d2",))],
        nodes=lambda: [SimpleNamespace(name=name, dynamic=name != "c01") for name in ("c01", "d1", "d2")],
    )
    found = hazards(*(Configuration.of({"slurm.conf": BASE + more}) for more in ("MaxNodeCount=9", after)))
    assert [each.harm.words for each in objections(found, Queue(slurm))] == (["end job cloudy"] if is_refused else [])
