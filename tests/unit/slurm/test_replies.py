import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm import replies
from hypothesis import given
from hypothesis import strategies as st

NODE = """NodeName=c01 Arch=x86_64 CoresPerSocket=1
   CPUAlloc=1 CPUEfctv=2 CPUTot=2 CPULoad=0.45
   AvailableFeatures=(null)
   Gres=gpu:a100:2(S:0)
   NodeAddr=c01-ib NodeHostName=c01 Version=22.05.8
   RealMemory=1000 AllocMem=10 FreeMem=N/A Sockets=2 Boards=1
   State=MIXED+DRAIN+NOT_RESPONDING ThreadsPerCore=1
   Partitions=a,b
   BootTime=None SlurmdStartTime=1798230504
   Reason={} [root@1798230517]

"""


def job_line(name, gres="N/A"):
    fields = ["7", "7_[1-3]", "researcher", "(null)", "a,b", "PENDING", "Priority", "", "c[1-2]", "4", "10", "99"]
    fields += ["1-00:00:30", "N/A", gres, "N/A", "N/A", "normal", "1", "login1", name]
    return "".join(f"{value}<SEP>" for value in fields) + "\n"


@given(st.text(st.characters(codec="utf-8").filter(str.isprintable), max_size=20) | st.just("State=IDLE CPUTot=9"))
def test_a_reason_is_only_ever_a_reason(reason):
    first, second = replies.parse_nodes(NODE.format(reason) * 2)
    assert first == second
    assert (first.reason, first.state, first.cpus, first.partitions) == (reason, "MIXED", 2, ("a", "b"))
    assert not first.responding


@given(st.lists(st.text(max_size=20).filter(lambda name: "<SEP" not in name), max_size=3))
def test_a_job_name_may_hold_anything(names):
    assert [job.name for job in replies.parse_jobs("".join(map(job_line, names)), "<SEP>")] == names


@pytest.mark.parametrize("gres", ["gres:gpu:2", "gres/gpu:a100:2", "gres/gpu=2"])
def test_a_pending_job_in_each_versions_words(gres):
    (job,) = replies.parse_jobs(job_line("x", gres), "<SEP>")
    assert (job.gres, job.required_nodes, job.start_time, job.time_limit_seconds) == (
        ("gpu",),
        ("c1", "c2"),
        None,
        86430,
    )


@pytest.mark.parametrize("printed", ["Invalid job format specification\n", job_line("x")[:40]])
def test_a_reply_that_is_not_whole_jobs_never_reads_as_an_empty_queue(printed):
    with pytest.raises(MusterError, match="whole jobs"):
        replies.parse_jobs(printed, "<SEP>")


def test_an_empty_cluster():
    assert replies.parse_nodes("No nodes in the system\n") == []
    assert replies.parse_partitions("No partitions in the system\n") == []


def test_a_backup_that_has_taken_over():
    health = replies.parse_ping("Slurmctld(primary) at a is DOWN\nSlurmctld(backup1) at b is UP\n*****\n")
    assert [(each.host, each.primary, each.up) for each in health] == [("a", True, False), ("b", False, True)]
