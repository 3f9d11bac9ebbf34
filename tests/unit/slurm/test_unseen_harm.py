"""The harm that a shadow cannot see, since it comes later or on the nodes. Slurm's commands are made up."""

import re
import socket
from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm import demands
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.commitments import Allocation
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.demands import Demand, MemoryUse
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import Job
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import timeouts
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.changes import Configuration
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.harm import Queue, objections
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.hazards import hazards, reshaping
from hypothesis import given
from hypothesis import strategies as st

BASE = """ClusterName=c
SlurmctldHost=localhost(127.0.0.1)
AccountingStorageType=accounting_storage/slurmdbd
JobAcctGatherType=jobacct_gather/linux
Licenses=lic:4
NodeName=c01 Gres=gpu:1
NodeName=c02
NodeName=cloud[1-2]
PartitionName=batch Nodes=c0[1-2]
PartitionName=burst Nodes=cloud[1-2]
"""
CONFINED = "TaskPlugin=task/cgroup\n"
LIMITED = "ConstrainRAMSpace=yes\n"
POWER = "SuspendProgram=/s\nResumeProgram=/r\nSuspendTime=600\n"
BATCH, BURST = {"partitions": ("batch",)}, {"partitions": ("burst",)}
# With each: its tasks, nodes, resources, reservation and licenses.
JOBS = [
    (Job(1, "full", nodes=("c01",), **BATCH), ("4", "1", "cpu=4,mem=1000M", "(null)", "lic:4")),
    (Job(2, "over", nodes=("c01",), **BATCH), ("1", "1", "cpu=1,mem=100M", "past", "(null)")),
    (Job(3, "srun", nodes=("c02",), attached_to="login", **BATCH), ("1", "1", "mem=1G", "now", "(null)")),
    (Job(4, "queued", state="PENDING", **BATCH), ("64", "1", "mem=1G", "(null)", "lic:3")),
    (Job(5, "either", state="PENDING", **BATCH), ("1", "1", "mem=1G", "(null)", "lic:3|other")),
    (Job(6, "cloudy", state="PENDING", **BURST), ("1", "1-2", "cpu=1", "(null)", "(null)")),
    (Job(7, "booting", state="CONFIGURING", nodes=("cloud2",), **BURST), ("1", "1", "cpu=1", "(null)", "(null)")),
    (Job(8, "sliced", state="SUSPENDED", nodes=("c02",), **BATCH), ("1", "1", "cpu=1", "(null)", "(null)")),
]
RUNNING = ["full", "over", "srun", "booting", "sliced"]
SSTAT = """1.batch|cpu=00:00:01,energy=0,fs/disk=9,mem=450M,pages=0,vmem=1G
1.0|cpu=00:10:00,mem=460800K,vmem=1.50G
2.batch|mem=120M,vmem=130M
3.extern|
"""
RESERVATIONS = "ReservationName=past Flags=SPEC_NODES State=INACTIVE\nReservationName=now Flags= State=ACTIVE\n"


def printed(program, *arguments):
    if program != "squeue":
        return {"sstat": SSTAT, "scontrol": RESERVATIONS}[program]
    separator = re.search(r"JobID:([^,]+)", arguments[-1])[1]
    return "".join(separator.join([str(job.id), *row, "\n"]) for job, row in JOBS)


def node(name, partition, *flags):
    sizes = {"cpus": 8, "memory_mb": 4000}
    return SimpleNamespace(
        name=name, address="127.0.0.2", responding=True, partitions=[partition], flags=flags, **sizes
    )


def slurm(jobs=tuple(JOBS), second_cloud_node="POWERING_UP"):
    cloud = [node("cloud1", "burst", "POWERED_DOWN"), node("cloud2", "burst", second_cloud_node)]
    return SimpleNamespace(
        jobs=lambda: [job for job, row in jobs],
        nodes=lambda: [node("c01", "batch"), node("c02", "batch"), *cloud],
        job_count=lambda: len(jobs),
        reservations=list,
        allocations=lambda: {7: Allocation("1", 200, {})},
        running_steps=lambda: {"full": 30},
        recorded_steps=lambda ids: {"over": 100},
        printed=printed,
    )


def configuration(more="", cgroup="", gres=""):
    return Configuration.of({"slurm.conf": BASE + more, "cgroup.conf": cgroup, "gres.conf": gres})


def objected(before, after, live=None):
    before, after = (each if isinstance(each, Configuration) else configuration(each) for each in (before, after))
    return objections([*hazards(before, after), *reshaping(before, after)], Queue(live or slurm()))


def lost(before, after, live=None):
    return [job.label for each in objected(before, after, live) for job in each.harm.jobs]


@pytest.mark.parametrize(
    ("before", "after", "jobs"),
    [
        ("", "SlurmdTimeout=5", RUNNING),
        ("", "InactiveLimit=5", ["srun"]),
        ("", "AuthInfo=cred_expire=60,ttl=1", RUNNING),
        ("", "HashPlugin=hash/sha3", RUNNING),
        ("ResumeTimeout=1800", "ResumeTimeout=240", ["booting"]),
        ("ResvOverRun=UNLIMITED", "", ["over"]),
        ("", "MaxStepCount=100", ["over"]),
        ("", "MaxStepCount=30", ["full", "over"]),
        ("", "MaxTasksPerNode=4", ["queued"]),
        ("", "MaxTasksPerNode=3", ["full", "queued"]),
        ("", "SrunPortRange=60001-60006", ["full", "over"]),
        ("", "SrunPortRange=100-900", ["full", "over", "booting", "sliced"]),
        ("", "JobAcctGatherParams=UsePss,OverMemoryKill", ["over"]),
        ("JobAcctGatherParams=OverMemoryKill", "JobAcctGatherParams=OverMemoryKill\nVSizeFactor=200", ["full"]),
        ("", "JobAcctGatherParams=OverMemoryKill\nVSizeFactor=2", ["full", "over", "srun", "queued", "either"]),
        ("PreemptMode=SUSPEND,GANG", "", ["sliced"]),
    ],
)
def test_a_change_that_ends_jobs_later_names_them(before, after, jobs):
    assert lost(before, after) == jobs


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "SlurmdTimeout=10\nInactiveLimit=120\nMessageTimeout=1\nTCPTimeout=1\nAuthInfo=ttl=0"),
        ("SlurmdTimeout=2\nMessageTimeout=0\nRequeueExit=0", "SlurmdTimeout=5"),
        ("", "CredType=cred/munge\nHashPlugin=hash/k12\nSwitchType=switch/none\nSlurmdPort=6818\nSlurmdUser=root"),
        ("", "AuthInfo=socket=/run/munge/munge.socket.2"),
        ("", "PrologEpilogTimeout=0"),
        ("ResumeTimeout=1800", "ResumeTimeout=600"),
        ("", "ResvOverRun=5\nMaxStepCount=101\nMaxTasksPerNode=8\nSrunPortRange=60001-60008"),
        ("", "VSizeFactor=2"),
        ("", "SchedulerParameters=sched_interval=-1"),
        ("", "SchedulerParameters=bf_interval=-1"),
        ("", "Licenses=lic:3\nRequeueExit=10,20-30\nMaxJobId=100"),
        (POWER, ""),
    ],
)
def test_a_harmless_value_of_the_same_settings_meets_no_objection(before, after):
    assert objected(before, after) == []


@pytest.mark.parametrize(
    ("after", "words"),
    [
        ("MessageTimeout=0", "cut the nodes off"),
        ("TCPTimeout=0", "cut the nodes off"),
        ("SlurmctldAddr=127.0.0.5", r"have c\[01-02\],cloud\[1-2\] look for it on their own machine"),
        ("CommunicationParameters=EnableIPv6,DisableIPv4", "c\\[01-02\\].*for want of an IPv6 address"),
        ("CommunicationParameters=NoCtldInAddrAny", "would listen on (127.0.0.1|::1) alone"),
        ("AuthInfo=socket=/no/such/socket", "since there is none"),
        ("SlurmdUser=slurm", "stop every slurmd"),
        ("UnkillableStepTimeout=0", "drain the nodes"),
        ("Epilog=/e\nPrologEpilogTimeout=0", "drain the nodes"),
        ("RequeueExit=0-255", "every batch job that succeeds"),
        ("RequeueExitHold=3,0", "every batch job that succeeds"),
    ],
)
def test_a_value_that_breaks_the_cluster_is_refused_with_an_empty_queue_too(after, words):
    before = Configuration.of({"slurm.conf": BASE.replace("localhost(127.0.0.1)", "localhost(::1)")})
    (objection,) = objected(before, Configuration.of({"slurm.conf": before.files["slurm.conf"] + after}), slurm([]))
    assert re.search(words, objection.refusal)
    assert not objection.harm.only_strands


def test_a_cluster_on_one_machine_may_use_loopback():
    alone = "SlurmctldHost=one\nNodeName=one\nNodeName=two NodeAddr=127.0.0.1\n"
    assert objected(*(Configuration.of({"slurm.conf": alone + more}) for more in ("", "SlurmctldAddr=localhost"))) == []


def test_a_new_address_of_the_controller_must_lead_to_it():
    # A short spelling of a loopback address, which stands for another machine here.
    address = "SlurmctldAddr=127.1"
    with socket.socket() as slurmctld:
        slurmctld.bind(("127.0.0.1", 0))
        port = f"SlurmctldPort={slurmctld.getsockname()[1]}\n"
        assert lost(port, port + address) == RUNNING
        assert objected(port, f"{port}SlurmctldPrimaryOnProg=/adds-it\n{address}") == []
        slurmctld.listen()
        assert objected(port, port + address) == []


def test_another_munge_socket_waits_for_the_running_jobs(tmp_path):
    assert lost("", f"AuthInfo=socket={tmp_path}") == RUNNING
    assert objected("", f"AuthInfo=socket={tmp_path}", slurm([])) == []


def test_a_password_in_place_of_a_socket_is_refused_and_not_shown(tmp_path):
    (objection,) = objected("", "AccountingStoragePass=hunter2")
    assert "hunter2" not in objection.refusal
    assert objected("", f"AccountingStoragePass={tmp_path}") == []


def test_a_day_two_job_may_put_back_a_short_timeout():
    short = configuration("SlurmdTimeout=5\n")
    raised = Configuration.of(timeouts.with_raised(short.files, [timeouts.SLURMD], lambda files: short.conf))
    assert objected(raised, short) == []


@pytest.mark.parametrize("after", ["MaxJobId=5", "FirstJobId=67043325"])
def test_few_job_ids_count_as_a_low_max_job_count(after):
    (objection,) = objected("", after)
    assert re.search(f"changing {after.partition('=')[0]} .* drop some of 8 jobs", objection.refusal)


@pytest.mark.parametrize(
    ("before", "after", "jobs"),
    [
        ("", "SchedulerParameters=bf_interval=-1,sched_interval=-1", ["queued", "either", "cloudy"]),
        ("", "SchedulerType=sched/builtin\nSchedulerParameters=sched_interval=-1", ["queued", "either", "cloudy"]),
        ("", "Licenses=lic:2", ["queued"]),
        ("", "Licenses=other", ["queued"]),
        (POWER, POWER + "SuspendTime=INFINITE", ["cloudy"]),
    ],
)
def test_a_change_that_stalls_queued_jobs_only_strands_them(before, after, jobs):
    (objection,) = objected(before, after, slurm(second_cloud_node="POWERED_DOWN"))
    assert [(job.label, job.fate) for job in objection.harm.jobs] == [(label, "waits") for label in jobs]
    assert objection.harm.only_strands


@pytest.mark.parametrize(("size", "jobs"), [(20, []), (19, ["70_[1,3-19:40%50]"]), (5, ["70_[1,3-19:40%50]", "80_5"])])
def test_queued_tasks_stay_within_max_array_size(size, jobs):
    queued = [(Job(70, label, state="PENDING"), ()) for label in ("70_[1,3-19:40%50]", "80_5", "90")]
    assert lost("", f"MaxArraySize={size}", slurm(queued)) == jobs


def test_a_heterogeneous_job_needs_the_backfill_scheduler():
    queued = [(Job(9, "9+0", state="PENDING"), ()), (Job(10, "10", state="PENDING"), ())]
    assert lost("", "SchedulerType=sched/builtin", slurm(queued)) == ["9+0"]


@pytest.mark.parametrize(
    ("before", "after", "jobs"),
    [
        ("", LIMITED, ["over"]),
        ("", LIMITED + "AllowedRAMSpace=125.5", []),
        (LIMITED, LIMITED + "AllowedRAMSpace=95", []),
        (LIMITED, LIMITED + "AllowedRAMSpace=80", ["full"]),
        (LIMITED, LIMITED + "AllowedRAMSpace=1", ["full", "srun", "queued", "either"]),
        (LIMITED, LIMITED + "MaxRAMPercent=20", ["full"]),
        (LIMITED, LIMITED + "MaxRAMPercent=98", []),
        (LIMITED, LIMITED + "MinRAMSpace=10", []),
        ("", LIMITED + "AllowedRAMSpace=1\nCgroupPlugin=disabled", []),
        (LIMITED, LIMITED + "CgroupMountpoint=/mnt", RUNNING),
        (LIMITED, LIMITED + "CgroupMountpoint=/sys/fs/cgroup/", []),
    ],
)
def test_a_lower_limit_of_the_cgroups_ends_the_jobs_that_need_more(before, after, jobs):
    assert lost(configuration(CONFINED, before), configuration(CONFINED, after)) == jobs


def test_a_job_whose_memory_is_not_measured_keeps_what_it_asked_for():
    blind = CONFINED + "JobAcctGatherType=jobacct_gather/none"
    before, after = (configuration(blind, LIMITED + more) for more in ("", "AllowedRAMSpace=95"))
    assert lost(before, after) == ["full", "over", "srun"]


def test_two_ways_to_limit_memory_are_refused():
    after = configuration(CONFINED + "JobAcctGatherParams=OverMemoryKill", LIMITED)
    assert "stop every slurmd" in objected(configuration(CONFINED, LIMITED), after, slurm([]))[0].refusal


@pytest.mark.parametrize(
    ("megabytes", "cgroup", "jobs"), [(4, LIMITED, ["full", "over"]), (4, "", []), (512, LIMITED, [])]
)
def test_a_confined_slurmd_needs_room_under_mem_spec_limit(megabytes, cgroup, jobs):
    before = configuration(CONFINED, cgroup)
    text = before.files["slurm.conf"].replace("Gres=gpu:1", f"Gres=gpu:1 MemSpecLimit={megabytes}")
    assert lost(before, Configuration.of({**before.files, "slurm.conf": text})) == jobs


@pytest.mark.parametrize(
    ("line", "jobs"), [("Name=gpu File=/dev/other", ["full", "over"]), ("Name=nic Count=1", []), ("AutoDetect=off", [])]
)
def test_a_line_of_gres_conf_for_all_nodes_changes_those_that_have_its_kind(line, jobs):
    assert lost(configuration(), configuration(gres=line)) == jobs


def test_a_jobs_steps_add_up_in_megabytes():
    assert demands.parse_memory_in_use(SSTAT + SSTAT) == {1: MemoryUse(900, 2560), 2: MemoryUse(120, 130)}


@given(st.text("019.|=,vmeKG\n", max_size=30))
def test_any_text_after_a_step_leaves_its_memory_alone(text):
    assert demands.parse_memory_in_use(f"77.0|mem=2M\n{text}")[77] == MemoryUse(2, 0)


@given(st.text("019K-|:,=memG \n#", max_size=30))
def test_demands_are_read_or_refused(text):
    try:
        found = demands.parse_demands(f"77#2#1-4#mem=2G#(null)#a:2,b,a#\n{text}", "#")
    except MusterError:
        return
    assert found[77] == Demand(2, 1, 2048, "", {"a": 3, "b": 1})
