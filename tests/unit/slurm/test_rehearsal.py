"""The rehearsal's reasoning, on what Slurm prints. shared/slurm/test_3_rehearsal.py has it on real daemons."""

import struct
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm import replies
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.conffile import SlurmConf
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal import nodes, saved
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.accounts import Accounts
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.asking import words_of
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.comparison import (
    Faults,
    are_plainly_new,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.queue import FIELDS, Entry, Queue
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.scheduling import Scheduler
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.shadow.files import Files
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.machine import InstantClock

NOW = 1_800_000_000
USUAL = {
    **dict.fromkeys(FIELDS, "(null)"),
    **{"UserName": "alice", "Partition": "batch", "State": "PENDING", "Reason": "Priority", "PriorityLong": "7"},
    **{"HetJobID": "N/A", "NodeList": "", "SubmitTime": str(NOW - 100), "StartTime": "N/A", "EndTime": "N/A"},
    "EligibleTime": str(NOW - 100),
}


def job(number, **shown):
    ids = dict.fromkeys(("JobID", "JobArrayID", "ArrayJobID"), str(number))
    return Entry({**USUAL, **ids, "Name": f"job{number}", **shown})


def labels(jobs):
    return [(each.label, each.fate) for each in jobs]


def test_one_job_that_needs_no_release_stands_for_all_that_ask_for_the_same():
    queue = Queue([job(1, PriorityLong="0"), job(2), job(3), job(4, TimeLimit="5:00"), job(5, State="RUNNING")])
    assert {first: [each.id for each in alike] for first, alike in queue.alike.items()} == {2: [1, 2, 3], 4: [4]}


def test_a_job_that_waits_for_good_already_is_not_stranded_with_its_like():
    queue = Queue([job(1), job(2, Reason="DependencyNeverSatisfied", Dependency="afterok:9(failed)")])
    assert labels(Faults(stuck={1: "PartitionTimeLimit"}).jobs(queue)) == [("1", "waits")]


@pytest.mark.parametrize(
    ("dependency", "behind_a_lost_job", "behind_a_stuck_job"),
    [
        ("afterok:1(unfulfilled)", True, True),
        ("afterany:1(unfulfilled)", False, True),
        ("after:1+30(unfulfilled)", False, True),
        ("afterok:1_*(unfulfilled),afterok:2(unfulfilled)", True, True),
        ("afterok:1(unfulfilled)?afterok:2(unfulfilled)", False, False),
        ("afterok:1_4(unfulfilled)", False, False),
        ("afterok:11(unfulfilled)", False, False),
    ],
)
def test_a_job_that_needs_a_harmed_one_is_stranded_and_so_is_the_next(
    dependency, behind_a_lost_job, behind_a_stuck_job
):
    others = [job(2, NumCPUs="2"), job(3, NumCPUs="3", Dependency=dependency)]
    queue = Queue([job(1), *others, job(4, NumCPUs="4", Dependency="afterany:3(unfulfilled)")])
    behind = [("3", "waits"), ("4", "waits")]
    assert labels(Faults(lost={1: "gone"}).jobs(queue)) == [("1", "vanishes"), *behind * behind_a_lost_job]
    assert labels(Faults(stuck={1: "BadConstraints"}).jobs(queue)) == [("1", "waits"), *behind * behind_a_stuck_job]


def test_what_is_so_today_too_is_left_out_but_for_a_node_that_is_only_away():
    away = "ReqNodeNotAvail, UnavailableNodes:c01"
    proposal = Faults({1: "a", 2: "b"}, {3: "BadConstraints", 4: "PartitionTimeLimit", 5: away}, {"c01": "c"})
    today = Faults({1: "a"}, {3: "PartitionTimeLimit", 4: away, 5: away}, {"c01": "d"})
    assert proposal.without(today) == Faults({2: "b"}, {4: "PartitionTimeLimit"})


@pytest.mark.parametrize(("ended", "state"), [(NOW, "PENDING"), (NOW - 1, "NODE_FAIL")])
def test_without_todays_shadow_only_a_job_that_the_start_has_ended_counts_as_alive(ended, state):
    shown = job(1, State="NODE_FAIL", Reason="NodeDown", EndTime=str(ended)).shown
    assert Entry.before_the_start(shown, NOW).shown["State"] == state


@given(st.lists(st.tuples(st.integers(1, 10**8).map(str), st.text(), st.text())))
def test_any_text_in_a_jobs_fields_stays_in_them(rows):
    printed = "".join("".join(f"{value}|3fa9c2|" for value in row) + "\n" for row in rows)
    assert [tuple(each.values()) for each in replies.parse_fields(printed, "|3fa9c2|", "abc")] == rows


@given(st.text())
def test_any_dependency_can_be_read(text):
    queue = Queue([job(1), job(2, NumCPUs="2", Dependency=text)])
    assert labels(Faults(stuck={1: "BadConstraints"}).jobs(queue))[0] == ("1", "waits")


@pytest.mark.parametrize(
    ("least", "total", "option"),
    [("2G", "4G", ["--mem=2048"]), ("2G", "16G", ["--mem-per-cpu=2048"]), ("500M", "4000M", [])],
)
def test_a_job_is_asked_for_again_with_its_memory_unless_that_is_the_default(least, total, option):
    shown = {
        "NumNodes": "2",
        "MinMemory": least,
        "tres-alloc": f"cpu=8,mem={total},node=2",
        "tres-per-node": "gres/gpu:2",
    }
    assert job(1, **shown).request({"500"}).options == ("--partition=batch", "--nodes=2", "--gres=gpu:2", *option)


def test_a_rejection_is_given_in_slurms_words_without_its_prefixes():
    said = (
        "sbatch: error: Memory specification can not be satisfied\nallocation failure: Requested node configuration\n"
    )
    assert words_of(Reply(1, "", said)) == "Memory specification can not be satisfied; Requested node configuration"
    assert words_of(Reply(0, "", "sbatch: Job 7 to start at 2027-01-01T00:00:00")) == ""


class Saving(InstantClock):
    """A slurmctld that saves job 8 after three seconds."""

    def __init__(self, folder):
        super().__init__(NOW)
        self.folder = folder
        self.save(7)

    def save(self, last_id):
        header = struct.pack("!I17sHqI", 17, b"PROTOCOL_VERSION", 10752, int(self.seconds), last_id + 1)
        (self.folder / "job_state").write_bytes(header + b"job %d" % last_id)

    def sleep(self, seconds):
        super().sleep(seconds)
        if self.seconds >= NOW + 3:
            self.save(8)


@pytest.mark.parametrize("newest", [7, 8])
def test_the_state_is_read_once_it_has_the_last_submission(tmp_path, newest):
    state = saved.state_with(Queue([job(newest, SubmitTime=str(NOW))]), tmp_path, Saving(tmp_path))
    assert state.files["job_state"].endswith(b"job %d" % newest)


class Database:
    def __init__(self, transactions=(), qos=("normal",)):
        self.rows = {"transactions": transactions, "qos": qos}

    def accounting_rows(self, entity, fields, *conditions):
        if self.rows[entity] is None:
            raise MusterError("Connection refused")
        return [[each] for each in self.rows[entity]]


TODAY = "AccountingStorageType=accounting_storage/slurmdbd\nPartitionName=batch MaxTime=5\n"


def in_shadow(folder, proposed, live, coming_qos=(), today=TODAY):
    (folder / "assoc_mgr_state").touch()
    files = Files(Path("/nowhere"), {"slurm.conf": proposed})
    files, changes = Accounts.of(SlurmConf.parse(today), files.conf, folder, live, coming_qos).for_shadow(files)
    return files.conf.partitions["batch"], changes


@pytest.mark.parametrize(
    ("live", "coming_qos", "is_used"),
    [
        (Database(["Modify Clusters"], ["short"]), ["short"], True),
        (Database(), [], True),
        (Database(), ["short"], False),
        (Database(["Modify QOS"], ["short"]), [], False),
        (Database(None), [], False),
        (None, [], False),
    ],
    ids=["current", "nobody will make the QOS", "QOS to be made", "behind", "database down", "controller down"],
)
def test_a_shadow_enforces_the_accounts_only_if_its_copy_is_current(tmp_path, live, coming_qos, is_used):
    proposed = f"AccountingStorageEnforce=limits\n{TODAY.strip()} QOS=short\n"
    partition, changes = in_shadow(tmp_path, proposed, live, coming_qos)
    assert partition == ({"maxtime": "5", "qos": "short"} if is_used else {"maxtime": "5"})
    assert changes == ({} if is_used else {"AccountingStorageEnforce": None})


def test_a_shadow_goes_without_the_resources_that_only_slurmdbd_could_add(tmp_path):
    proposed = f"AccountingStorageTRES=gres/gpu,license/a,nonsense\n{TODAY.strip()} TRESBillingWeights=gres/gpu=2\n"
    partition, changes = in_shadow(tmp_path, proposed, Database(), today=f"{TODAY}AccountingStorageTRES=license/a")
    assert (partition, changes["AccountingStorageTRES"]) == ({"maxtime": "5"}, "license/a,nonsense")


def test_a_cluster_that_gains_accounting_is_rehearsed_without(tmp_path):
    partition, changes = in_shadow(tmp_path, TODAY, Database(), today="PartitionName=batch")
    assert (partition, changes["AccountingStorageType"]) == ({"maxtime": "5"}, None)


def test_a_node_is_unusable_for_its_state_its_partitions_or_its_size_and_not_for_who_may_use_it():
    places = {"n1": "shut", "n2": "", "n3": "tiny", "n4": "tiny,private", "n5": "private"}
    shown = "".join(f"NodeName={name} State=IDLE Partitions={listed}\n" for name, listed in places.items())
    conf = SlurmConf.parse("NodeName=n[1-5]\nDownNodes=n5 State=DRAIN\n")
    answers = {"tiny": "Requested node configuration is not available", "private": "Access/permission denied"}

    def ask(requests):
        return {each: answers[each.options[0].removeprefix("--partition=")] for each in requests}

    assert nodes.unusable(replies.parse_nodes(shown), conf, set(answers), ask) == {
        "n1": "it would be in no open partition",
        "n2": "it would be in no partition",
        "n3": answers["tiny"],
        "n5": "its state would be DRAIN",
    }


class Passes:
    """A shadow whose scheduler does with each job, pass by pass, what the test lists. A reason alone means "tried"."""

    def __init__(self, *passes):
        self.passes, self.slurm, self.sched_log, self.main_log, self.reasons = list(passes), self, "", "", {}
        self.is_due, self.freed = False, []

    def mark_down(self, names, reason):
        self.freed.append(names)

    def mark_idle(self, names):
        pass

    def hurry_scheduler(self):
        self.is_due = True

    def run(self, *command):
        return Reply(0)

    def log(self):
        return self.main_log

    def read(self, path):
        if self.is_due:
            self.sched_log += "sched: Running job scheduler for full queue.\n"
            self.reasons = self.passes.pop(0)
            for number, reason in self.reasons.items():
                if reason == "started":
                    self.sched_log += f"sched: Allocate JobId={number} NodeList=c01 #CPUs=1 Partition=batch\n"
                elif reason.startswith(("Resources", "Nodes required", "misfit")):
                    self.sched_log += (
                        f"sched: JobId={number}. State=PENDING. Reason=Resources. Priority=7. Partition=a.\n"
                    )
                if reason == "misfit":
                    self.main_log += f"_pick_best_nodes: JobId={number} never runnable in partition batch\n"
        self.is_due = False
        return self.sched_log

    def job_fields(self, fields):
        shown = {number: reason.replace("misfit", "Resources") for number, reason in self.reasons.items()}
        return [
            job(n, Reason=why, State="RUNNING" if why == "started" else "PENDING").shown for n, why in shown.items()
        ]


def nodes_in(*states):
    return replies.parse_nodes("".join(f"NodeName=c{number} State={state}\n" for number, state in enumerate(states)))


TOO_FEW = "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions"
LIMIT = "QOSMaxJobsPerUserLimit"


@pytest.mark.parametrize(
    ("passes", "stuck", "unjudged"),
    [
        ([{1: "started", 2: "Resources", 3: "PartitionTimeLimit"}], {3: "PartitionTimeLimit"}, []),
        (
            [{1: "started", 2: LIMIT, 3: LIMIT}, {2: "started", 3: LIMIT}, {3: "BadConstraints"}],
            {3: "BadConstraints"},
            [],
        ),
        ([{1: "started", 2: "QOSGrpCpuLimit"}, {2: "QOSGrpCpuLimit"}], {2: "QOSGrpCpuLimit"}, []),
        ([{1: TOO_FEW, 2: TOO_FEW, 3: "Priority"}, {2: "started", 3: "Resources"}], {1: TOO_FEW}, []),
        ([{1: "started", 9: "PartitionTimeLimit"}, {9: "started"}], {}, []),
        ([{1: "started", 9: "misfit"}, {9: "misfit"}], {9: "BadConstraints"}, []),
        ([{1: "ReqNodeNotAvail, Reserved for maintenance", 2: "Reservation"}], {}, [2]),
        ([{1: "JobHeldAdmin", 2: "ReservationDeleted"}], {1: "JobHeldAdmin", 2: "ReservationDeleted"}, []),
        ([{**dict.fromkeys(range(first, 7), LIMIT), first: "started"} for first in range(1, 6)], {}, [6]),
    ],
    ids=[
        *("one pass", "hidden by a limit", "over a limit by itself", "behind a blocker", "fits its other partition"),
        *("fits no partition", "reserved", "held by the start", "hidden to the end"),
    ],
)
def test_a_job_is_stuck_only_for_a_reason_that_no_other_job_causes(passes, stuck, unjudged):
    jobs = [job(number, Partition="batch,side" if number == 9 else "batch") for number in passes[0]]
    copy = Passes(*passes)
    verdicts = Scheduler(copy, InstantClock(), jobs, nodes_in("DOWN")).verdicts(passes[0])
    assert (verdicts.stuck, [each.id for each in verdicts.unjudged], copy.passes) == (stuck, unjudged, [])


def test_busy_nodes_are_emptied_before_a_limit_counts_against_a_job():
    copy = Passes({1: "QOSGrpCpuLimit", 2: "Resources"}, {1: "started"})
    scheduler = Scheduler(copy, InstantClock(), [job(1), job(2)], nodes_in("ALLOCATED", "MIXED+DRAIN"))
    assert scheduler.verdicts([1, 2]).stuck == {}
    assert copy.freed == [["c1"], ["c0", "c1"]]


@pytest.mark.parametrize(
    ("shown", "why", "is_behind", "is_new"),
    [
        ({"Reason": "Priority"}, "PartitionTimeLimit", False, True),
        ({"Reason": "Priority"}, "PartitionTimeLimit", True, False),
        ({"Reason": "Priority"}, "BadConstraints", False, False),
        ({"Reason": "JobHeldUser"}, "PartitionTimeLimit", False, False),
        ({"Reason": "Resources", "Partition": "batch,side"}, "PartitionNodeLimit", False, False),
    ],
)
def test_the_live_reason_stands_in_for_todays_shadow_only_where_it_proves_the_fault_new(shown, why, is_behind, is_new):
    proposal = SimpleNamespace(is_behind=lambda job: is_behind)
    assert are_plainly_new(Faults(stuck={1: why}), proposal, Queue([job(1, **shown)])) == is_new


@pytest.mark.parametrize(
    ("words", "fates"),
    [
        ("cannot create cli_filter context for cli_filter/lua", [("1", "ends"), ("2", "vanishes")]),
        ("No partition specified or system default partition", []),
    ],
)
def test_an_srun_that_cannot_load_its_plugins_harms_every_job_and_one_that_gets_no_allocation_none(words, fates):
    queue = Queue([job(1, State="RUNNING"), job(2)])
    assert labels(Faults(commands={"srun": words}).stepless(queue)) == fates
