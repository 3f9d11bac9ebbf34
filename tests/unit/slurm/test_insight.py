"""The answers of muster why, job and usage that a lab does not show."""

from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm import spent
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.holders import Amount, parse_holders
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import parse_nodes
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.spent import Spent, Step, parse_spent
from ansible_collections.muster.hpc.plugins.module_utils._families.insight import usage
from ansible_collections.muster.hpc.plugins.module_utils._families.insight.efficiency import (
    described,
    next_time,
    use_of,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.insight.mailed import use_for_mail
from ansible_collections.muster.hpc.plugins.module_utils._families.insight.view import FIELDS, Queued, View
from ansible_collections.muster.hpc.plugins.module_utils._families.insight.waiting import explain_waiting
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.machine import InstantClock

NODES = "".join(
    f"NodeName={name} State=IDLE Partitions=p CPUTot=8 RealMemory={memory} Gres={gres} AvailableFeatures={has}\n"
    for name, memory, gres, has in (("c1", 9000, "(null)", "ssd"), ("g1", 4000, "gpu:a100:2", "nvlink"))
)
NODES += "NodeName=c2 State=IDLE+DRAIN Partitions=q CPUTot=8 Reason=not ready\n"
AMOUNTS = st.builds(Amount, st.none() | st.integers(0, 2**63), st.integers(0, 2**50))


def answer(holders="", **shown):
    view = View(SimpleNamespace(), 0)
    vars(view).update(nodes=parse_nodes(NODES), reservations=[], queue=[], holders=list(parse_holders(holders)))
    view.partitions = {"p": {"QoS": "of-p"}}
    job = {"JobID": "7", "JobArrayID": "7", "Partition": "p", "NumNodes": "1", "NumCPUs": "1", "Reason": "Resources"}
    return explain_waiting(Queued({**dict.fromkeys(FIELDS, "(null)"), **job, **shown}), view).cause


def job(*steps, state="COMPLETED", seconds=1000, **given_here):
    resources = {"cpu": 4, "mem": 8000, "node": 1, **given_here}
    return Spent("7", "7", "ann", "lab", state, 0, 0, "c1", seconds, 3600, resources, list(steps))


def test_a_reason_that_is_not_known_is_passed_on():
    assert answer(Reason="MoonPhase") == "Slurm gives the reason: MoonPhase."


def test_a_requeued_job_is_told_of_the_closed_node_that_it_needs():
    assert "out of service is c2 (not ready)" in answer(Reason="BeginTime", Partition="q")


@pytest.mark.parametrize(
    ("shown", "is_possible"),
    [
        ({"tres-per-node": "gres/gpu:a100:2"}, True),
        ({"tres-per-node": "gres:gpu:3"}, False),
        ({"tres-per-node": "gres/gpu:h100"}, False),
        ({"tres-per-node": "gres/gpu", "MinMemory": "8G"}, False),
        ({"Feature": "ssd|nvlink", "NumNodes": "2"}, True),
        ({"Feature": "ssd&nvlink"}, False),
        ({"Feature": "[ssd*1&nvlink*1]", "NumNodes": "2-2"}, True),
        ({"ExcNodes": "g1", "NumCPUs": "9"}, False),
    ],
)
def test_only_a_request_that_no_nodes_can_meet_is_called_impossible(shown, is_possible):
    assert ("never" not in answer(**shown)) == is_possible


def test_the_limit_that_binds_may_be_that_of_the_partitions_qos():
    limits = "QOS={}(1) GrpTRES=cpu=N(0) User Limits= bob(2)={{MaxTRESPU=gres/gpu=1(1)}} ann(1)={{MaxTRESPU={}}}\n"
    holders = limits.format("normal", "gres/gpu=8(2)") + limits.format("of-p", "cpu=1(1),gres/gpu=2(2)")
    shown = {"Reason": "QOSMaxGRESPerUser", "UserName": "ann", "QOS": "normal", "tres-alloc": "cpu=1,gres/gpu=1"}
    assert answer(holders, **shown).startswith("The QOS of-p for ann has a limit of 2 GPUs (MaxTRESPU), of which 2")
    assert "whose figures Slurm does not show you" in answer(**shown)


@given(st.dictionaries(st.sampled_from(["cpu", "mem", "gres/gpu:a100"]), AMOUNTS))
def test_limits_are_read_with_what_is_used_whatever_a_comment_says(amounts):
    text = ",".join(
        f"{name}={'N' if each.limit is None else each.limit}({each.used})" for name, each in amounts.items()
    )
    (holder,) = parse_holders(f"ClusterName=c Account=a UserName=u(5) GrpTRES={text} Comment=x GrpTRES=cpu=1(1)")
    assert (holder.user, holder.amounts("GrpTRES")) == ("u", amounts)


@given(st.integers(1, 10**7), st.integers(1, 10**9), st.sampled_from(["60", "UNLIMITED", "Partition_Limit"]))
def test_a_steps_time_and_memory_are_read(seconds, kilobytes, limit):
    days, rest = divmod(seconds, 86400)
    cpu = f"{f'{days}-' if days else ''}{rest // 3600:02}:{rest % 3600 // 60:02}:{rest % 60:02}"
    rows = [
        {"JobID": "7_1", "TimelimitRaw": limit},
        {"JobID": "7_1.0", "TotalCPU": cpu, "TRESUsageInTot": f"mem={kilobytes}K"},
    ]
    (found,) = parse_spent("\n".join("|".join(row.get(key, "") for key in spent.FIELDS) for row in rows))
    assert (found.steps[0].cpu_seconds, found.steps[0].memory_mb) == (seconds, kilobytes / 1024)
    assert found.limit_seconds == (3600 if limit == "60" else None)


@pytest.mark.parametrize("steps", [[], [Step("7.batch", "COMPLETED", 1, 1, 5.0), Step("7.0", "RUNNING", 1, 1)]])
def test_what_was_not_measured_is_unknown_and_is_no_waste(steps):
    unmeasured = job(*steps, **{"gres/gpu": 1})
    assert [line.split()[1] for line in described(use_of(unmeasured))] == ["unknown", "unknown", "unknown", "28%"]
    (row,) = usage.waste_rows([unmeasured], "user")
    assert (row["idle_cpu_hours"], row["unmeasured_jobs"], row["cpu_percent"]) == (0, 1, None)


def test_the_lines_for_next_time_fit_an_arrays_most_demanding_task():
    light, heavy = (job(Step("7.batch", "COMPLETED", 1, 1, cpu, memory)) for cpu, memory in ((500, 100), (1500, 2000)))
    assert next_time([light, heavy]) == ["--cpus-per-task=2", "--mem=2500M", "--time=00:26:00"]
    assert next_time([light, job(state="OUT_OF_MEMORY"), job(state="TIMEOUT")])[1:] == ["--mem=16G", "--time=02:00:00"]


def test_no_memory_is_advised_from_a_job_too_short_to_have_been_sampled():
    assert next_time([job(Step("7.batch", "COMPLETED", 1, 1, 80, 1), seconds=20)]) == ["--time=00:06:00"]


def test_a_coordinator_sees_everyone_below_their_account_and_a_member_only_themselves():
    rows = [("top", "", "root"), ("lab", "", "top"), ("lab", "ann", ""), ("lab", "bob", ""), ("other", "", "root")]
    text = "".join("ClusterName=c Account={} UserName={} ParentAccount={}\n".format(*row) for row in rows)
    view = SimpleNamespace(holders=list(parse_holders(text)))
    seen = [[row["user"] or row["account"] for row in usage.use_rows(view, "ann", led)] for led in ([], ["top"])]
    assert seen == [["top", "lab", "ann"], ["top", "lab", "ann", "bob"]]


@pytest.mark.parametrize(("subject", "asked"), [("Slurm Array Task Job_id=7_3", "7_3"), ("Slurm Array Summary", "7")])
def test_a_mail_is_about_its_own_task_and_goes_without_figures_if_accounting_has_none(subject, asked):
    calls = []
    slurm = SimpleNamespace(printed=lambda *arguments: calls.append(arguments[-1]) or "")
    environment = {"SLURM_JOB_MAIL_TYPE": "Ended", "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "3"}
    assert (use_for_mail(subject, environment, slurm, InstantClock()), set(calls)) == ("", {f"--jobs={asked}"})
