"""What backup, restore and rolling read of PBS and Grid Engine."""

import json
import time

from ansible_collections.muster.hpc.plugins.module_utils._drivers.gridengine.replies import Job
from ansible_collections.muster.hpc.plugins.module_utils._drivers.pbs.replies import parse_jobs
from ansible_collections.muster.hpc.plugins.module_utils._engine.care import Entry
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Machine
from ansible_collections.muster.hpc.plugins.module_utils._families.gridengine import care as gridengine
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs import care as pbs
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs.dependencies import Ties, parted, statement
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix


def test_pbs_gives_each_running_subjob_and_counts_those_that_wait():
    records = {
        "1.head": {"job_state": "R", "exec_host": "N2.site/0+n1/0*2"},
        "2.head": {"job_state": "H", "Hold_Types": "s"},
        "3.head": {"job_state": "H", "Hold_Types": "us"},
        "4[].head": {"job_state": "B"},
        **{f"4[{at}].head": {"job_state": state, "exec_host": "n1/0"} for at, state in enumerate("XRQQ")},
    }
    assert pbs.entries_of(parse_jobs(json.dumps({"Jobs": records}))[0], records) == [
        Entry("1", "1", ["n1", "n2"]),
        Entry("4[1]", "4[]", ["n1"]),
        Entry("2", "2", tasks=1),
        Entry("3", "3", tasks=1, is_held=True),
        Entry("4[]", "4[]", tasks=2),
    ]


def test_an_interactive_job_of_pbs_counts_on_the_host_where_qsub_runs(tmp_path):
    jobs = {"1.head": {"interactive": 40123, "Submit_Host": "N1.site"}, "2.head": {"Submit_Host": "head"}}
    runner = ScriptedRunner(qstat=lambda arguments, given: json.dumps({"Jobs": jobs}))
    care = pbs.PbsCare(Machine(runner, InstantClock()), {"prefix": fake_prefix(tmp_path, ["qstat"])})
    assert care.attached_jobs() == {"n1": ["1.head"]}


def test_only_an_end_after_the_backup_counts_in_the_accounting_of_pbs():
    lines = [f"01/02/2030 10:00:00;{kind};{job}.head;" for kind, job in zip("EDSRE", ("1", "2", "3", "4", "5[2]"))]
    since = time.mktime((2030, 1, 2, 9, 0, 0, 0, 0, -1))
    assert pbs.ended_in(iter([*lines, "01/02/2030 08:00:00;E;6.head;"]), since) == {"1", "2", "5[2]"}


def test_a_job_is_parted_from_those_that_have_ended_and_waits_for_the_others():
    jobs = {
        "1.head": Ties("beforeok:3.head@head:4.head@head", "n"),
        "2.head": Ties("beforeok:4.head@head", "n"),
        "3.head": Ties("afterok:1.head@head", "s"),
        "4.head": Ties("afterok:1.head@head:2.head@head\\:15001", "s"),
        "5.head": Ties("afterok:6[].head@head", "s"),
    }
    assert parted(jobs, ended=["1"], partly_ended=["6[]"]) == {
        "1.head": Ties("", "n"),
        "3.head": Ties("", "n"),
        "4.head": Ties("afterok:2.head@head\\:15001", "s"),
        "5.head": Ties("", "u"),
    }


@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_what_a_user_wrote_stays_text_in_the_datastore(text):
    written, plain = (statement("1.head", Ties(each, "n")) for each in (text, "x"))
    assert [written.count(sign) for sign in "';\n"] == [plain.count(sign) for sign in "';\n"]


def test_grid_engine_gives_each_running_task_and_counts_those_that_wait():
    jobs = [Job("1", "", "", "r", 1, hosts=("n1.site",)), Job("2.3", "", "", "r", 1, hosts=("n2",))]
    jobs += [Job("2", "", "", "qw", 1, tasks=4), Job("2", "", "", "hqw", 1, tasks=2)]
    assert gridengine.entries_of(jobs, held={"2"}) == [
        Entry("1.1", "1", ["n1"]),
        Entry("2.3", "2", ["n2"]),
        Entry("2", "2", tasks=6, is_held=True),
    ]


def record(number, end=100, failed=0, status=0, task=0, part="NONE"):
    fields = dict.fromkeys(range(45), 0) | {5: number, 10: end, 11: failed, 12: status, 35: task, 41: part}
    return ":".join(map(str, fields.values()))


def test_only_an_end_for_good_counts_in_the_accounting_of_grid_engine():
    lines = ["# Version: 8.1.9", record(1), record(2, task=3), record(3, failed=100, status=137), record(4, end=9)]
    lines += [record(5, failed=25), record(6, status=99), record(7, part="1.n2")]
    assert gridengine.ended_in(lines, since=50) == {"1", "1.1", "2.3", "3", "3.1"}


def test_a_job_of_qrsh_names_the_host_of_its_client():
    printed = "job_number:   7\nenv_list:   TERM=x,QRSH_PORT=N1.site:4711\n===\njob_number:   8\nenv_list:   A=b\n"
    assert gridengine.clients_in(printed) == {"7": "n1"}


@given(st.text(alphabet="0123456789:/;.[]E, \n\\²afterok") | st.text())
def test_no_text_breaks_a_reader(text):
    assert pbs.ended_in(iter([text, f"01/02/2030 10:00:00;E;{text}"]), 2e10) == set()
    assert gridengine.ended_in([text, record(1, end=text)], float("inf")) == set()
    assert gridengine.clients_in(f"job_number: {text}") == {}
    assert parted({"1.head": Ties(text, "u")}, [], []).get("1.head", Ties("", "u")).holds == "u"
