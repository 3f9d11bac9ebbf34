import gzip
import io
import json
import sqlite3
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._cli.main import main
from ansible_collections.muster.hpc.plugins.module_utils._core.activity import JobRun, Snapshot
from ansible_collections.muster.hpc.plugins.module_utils._core.program import zipapp
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.rest import RestClient
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.token import TokenSource
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.collector import Collector
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.config import Config
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.recorder import Recorder, Sweep
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.sources import SlurmSource
from stand_ins.machine import InstantClock
from stand_ins.slurmrestd import Slurmrestd, accounted, job, node, partition, wrapped

NOW, DAY = 1_700_000_000, 86400
# As the last release with format 1 wrote them.
FORMAT_1 = Path(__file__).parents[1] / "formats/346cca7"


class Site:
    def __init__(self, folder):
        self.clock, self.folder = InstantClock(NOW), folder
        self.server = Slurmrestd(self.clock, 42)
        self.config = Config("slurm", "lab", str(folder), retention_days=8)
        (folder / "slurm.json").write_text(self.config.text())
        self.start()

    def start(self, **settings):
        config = replace(self.config, **settings)
        tokens = TokenSource(self.server, self.clock, "watcher")
        source = SlurmSource(RestClient(self.server, ["http://head:6820"], tokens))
        self.recorder = Recorder(config, self.clock)
        self.collector = Collector(source, self.recorder, Sweep(config, source.accounted_jobs), 60, self.clock, str)

    def poll(self, times=1):
        for _poll in range(times):
            self.collector.poll()
            self.clock.sleep(60)

    def job(self, number, state="RUNNING", **more):
        return job(42, number, state, **{"submit": NOW - 90, "start": NOW - 60, "end": NOW + 30, **more})

    def metric(self, name, **labels):
        samples = (sample for family in self.collector.collect() for sample in family.samples)
        return next((each.value for each in samples if (each.name, each.labels) == (f"muster_{name}", labels)), None)

    def command(self, *arguments):
        out, err = io.StringIO(), io.StringIO()
        status = main([*arguments, "--config", str(self.folder / "slurm.json")], out, err)
        return err.getvalue() if status else out.getvalue()

    def history(self, *arguments):
        return json.loads(self.command("history", *arguments, "--format=json"))

    def warnings(self, *arguments):
        err = io.StringIO()
        main(["history", *arguments, "--config", str(self.folder / "slurm.json")], io.StringIO(), err)
        return err.getvalue()

    def cpu_seconds(self, since=1, until=2 * NOW):
        return round(
            3600 * sum(row["cpu_hours"] for row in self.history("usage", f"--since=@{since}", f"--until=@{until}"))
        )

    def cpus(self):
        return [self.metric("cpus", state=state) for state in ("allocated", "idle", "unavailable")]

    def sql(self, statement):
        with sqlite3.connect(self.folder / "history.sqlite") as connection:
            return connection.execute(statement).fetchall()


@pytest.fixture(name="site")
def collecting_site(tmp_path):
    return Site(tmp_path)


def test_partitions_overlap_and_a_drained_nodes_cpus_are_not_idle(site):
    site.server.nodes = [node(42, "c1", ("IDLE", "DRAIN")), {**node(42, "c2"), "partitions": ["all", "gpu"]}]
    site.server.jobs = [site.job(1, "PENDING", nodes="", partition="all,gpu", array_task_string="1-99:2")]
    site.poll()
    assert [site.metric("cpus", state=state) for state in ("idle", "unavailable")] == [8, 8]
    assert [site.metric("partition_jobs", partition=name, state="pending") for name in ("all", "gpu")] == [50, 50]
    assert (site.metric("jobs", state="pending"), site.metric("partition_longest_wait_seconds", partition="gpu")) == (
        50,
        90,
    )


def test_the_job_that_proves_a_change_is_nobodys_usage(site):
    site.server.jobs = [site.job(1), site.job(2, partition="muster-proof", user_name="root")]
    site.poll(2)
    assert [row["user"] for row in site.history("usage", "--since=@1", f"--until=@{2 * NOW}")] == ["ann"]


def test_old_figures_are_withdrawn_and_the_outage_is_a_gap_that_slurmdbd_fills(site):
    site.server.jobs = [site.job(1)]
    site.poll()
    site.server.listening = False
    site.poll(2)
    assert (site.metric("jobs", state="running"), site.metric("collector_up", part="scheduler")) == (1, 0)
    site.poll(9)
    assert site.metric("jobs", state="running") is None
    site.server.listening, site.server.jobs = True, []
    site.server.accounted = [accounted(42, n, submit=NOW - 90, start=NOW - 60, end=NOW + 200) for n in (1, 2)]
    site.poll()
    assert site.sql("SELECT job_id, state, end_time FROM muster_job_runs") == [
        (n, "completed", NOW + 200) for n in "12"
    ]
    (gap,) = site.history("gaps", "--since=@1")
    assert "Connection refused" in gap["reason"]


def test_a_poll_writes_only_the_jobs_that_changed(site):
    site.server.jobs = [site.job(number) for number in range(1, 50)]
    site.poll()
    site.sql("CREATE TABLE written (job)")
    site.sql("CREATE TRIGGER seen AFTER UPDATE ON muster_job_runs BEGIN INSERT INTO written VALUES (new.job_id); END")
    site.server.jobs[6] = site.job(7, "COMPLETED")
    site.poll(3)
    assert site.sql("SELECT job FROM written") == [("7",)]


def test_a_requeued_job_has_one_record_for_each_run_also_over_a_restart(site):
    site.server.jobs = [site.job(1)]
    site.poll()
    site.server.jobs = [site.job(1, nodes="c2", submit=NOW + 10, start=NOW + 20)]
    site.poll()
    site.start()
    site.poll()
    assert [(row["node"], row["state"]) for row in site.history("job", "1")] == [("c1", "requeued"), ("c2", "running")]


def test_a_batch_that_was_written_just_before_a_kill_counts_once(site, monkeypatch):
    site.server.jobs = [site.job(1)]
    monkeypatch.setattr(site.recorder.spool, "remove", lambda path: None)
    site.poll(2)
    site.start()
    site.poll()
    assert site.sql("SELECT COUNT(*) FROM muster_node_samples UNION ALL SELECT COUNT(*) FROM muster_job_runs") == [
        (3,),
        (1,),
    ]


def test_a_full_spool_keeps_what_it_has_and_loses_no_job(site):
    site.start(spool_megabytes=0)
    (site.folder / "history.sqlite").mkdir()
    site.poll()
    site.server.jobs = [site.job(1)]
    site.poll(3)
    assert (len(site.recorder.spool.waiting()), site.metric("collector_up", part="spool")) == (1, 0)
    (site.folder / "history.sqlite").rmdir()
    site.poll(2)
    assert [row["job"] for row in site.history("node", "c1", f"--at=@{NOW}")] == ["1"]
    assert "is full" in site.history("gaps", "--since=@1")[0]["reason"]


def test_retention_spares_a_job_that_still_runs(site):
    site.server.jobs = [site.job(1), site.job(2, "COMPLETED")]
    site.poll()
    site.clock.sleep(91 * 86400)
    del site.server.jobs[1]
    site.poll()
    assert site.sql("SELECT job_id FROM muster_job_nodes UNION ALL SELECT COUNT(*) FROM muster_polls") == [("1",), (1,)]


def test_usage_counts_only_what_lies_in_the_window(site):
    site.server.jobs = [site.job(1, "COMPLETED", submit=NOW - 7200, start=NOW - 7200, end=NOW)]
    site.poll()
    assert site.history("usage", "--by=account", f"--since=@{NOW - 3600}") == [
        {"account": "lab", "jobs": 1, "cpu_hours": 2, "gpu_hours": 1, "memory_gib_hours": 1}
    ]


def test_a_jobs_name_stays_text_in_every_form(site):
    site.server.jobs = [site.job(1, name="=1+1"), site.job(2, name="\x1b[2J<script>")]
    site.server.nodes = [node(42, "c1", ("DOWN",), reason="<img src=x>")]
    site.poll()
    assert '"\'=1+1"' in site.command("history", "node", "c1", "--format=csv")
    assert "\x1b" not in site.command("history", "node", "c1")
    page = site.command("report", f"--since=@{NOW - 60}", f"--until=@{NOW + 60}")
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<img" not in page


def test_a_wrong_name_or_a_later_schema_is_an_error(site):
    site.server.nodes = [node(42, "node01")]
    site.poll()
    assert "Did you mean node01" in site.command("history", "node", "node1")
    site.sql("UPDATE muster_schema SET version = 3")
    assert "has schema 3" in site.command("history", "gaps")


def test_the_program_is_reproducible_and_runs_with_no_package(site, tmp_path):
    assert zipapp() == zipapp()
    (tmp_path / "muster").write_bytes(zipapp())
    site.poll()
    command = ["python3", "-IS", tmp_path / "muster", "history", "node", "c9", "--config", tmp_path / "slurm.json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "no node 'c9'" in done.stderr) == (1, True)


def an_hour(number, days_ago, **more):
    start = NOW - days_ago * DAY
    return accounted(42, number, submit=start, start=start, end=start + 3600, **more)


def test_jobs_from_before_the_first_poll_are_read_for_as_long_as_the_history_is_kept(site):
    site.server.accounted = [an_hour(days, days) for days in (1, 6, 89, 100)]
    site.start(retention_days=90)
    site.poll()
    assert [site.cpu_seconds(NOW - 7 * DAY), site.cpu_seconds()] == [2 * 7200, 3 * 7200]
    assert "may be missing" not in site.warnings("usage", f"--since=@{NOW - 7 * DAY}")
    assert "telemetry_retention_days" in site.warnings("usage", f"--since=@{NOW - 120 * DAY}")
    site.start(retention_days=120)
    site.poll()
    assert site.cpu_seconds() == 4 * 7200


def test_what_is_not_yet_read_back_is_a_gap_and_a_restart_goes_on_from_there(site):
    site.server.accounted, site.server.query_seconds = [an_hour(1, 6)], 1
    week = f"--since=@{NOW - 7 * DAY}"
    site.poll()
    (gap,) = site.history("gaps", week)
    assert gap["reason"] in site.warnings("usage", week)
    assert "Jobs may be missing" in site.command("report", week, f"--until=@{NOW}")
    for _restart in range(7):
        site.start()
        site.poll()
    assert (site.history("gaps", week), site.cpu_seconds()) == ([], 7200)


def test_a_new_database_is_filled_from_slurmdbd_again(site):
    site.server.accounted = [an_hour(1, 6)]
    site.poll()
    (site.folder / "history.sqlite").unlink()
    site.start()
    site.poll()
    assert site.cpu_seconds() == 7200


def test_a_slurmdbd_that_refuses_long_windows_is_asked_for_shorter_ones(site):
    site.server.accounted, site.server.longest_query = [an_hour(1, 2)], 3600
    site.poll(20)
    assert site.cpu_seconds() == 7200


def test_without_slurmdbd_the_time_before_the_first_poll_and_since_its_last_answer_are_gaps(site):
    site.server.database_up = False
    site.poll()
    assert "The history starts after this" in site.warnings("usage", f"--since=@{NOW - DAY}")
    site.server.database_up = True
    site.poll()
    site.server.database_up = False
    site.poll(40)
    assert "slurmdbd has not been read" in site.history("gaps", f"--since=@{NOW}")[0]["reason"]


def suspended(site, state, changed, ran, **more):
    return site.job(1, state, **{"start": NOW, "suspend_time": wrapped(changed), "pre_sus_time": wrapped(ran), **more})


def test_a_suspended_job_uses_nothing_in_any_window(site):
    site.clock.sleep(60)
    site.server.jobs = [suspended(site, "SUSPENDED", NOW + 5, 5)]
    site.poll(3)
    assert site.cpu_seconds() == 2 * 5
    site.server.jobs = [suspended(site, "COMPLETED", NOW + 205, 5, end=NOW + 208)]
    site.poll()
    windows = [(NOW, NOW + 999), (NOW, NOW + 100), (NOW + 50, NOW + 100), (NOW + 100, NOW + 999)]
    assert [site.cpu_seconds(*window) for window in windows] == [2 * 8, 2 * 5, 0, 2 * 3]
    (row,) = site.history("usage", "--since=@1")
    assert row["gpu_hours"] == row["memory_gib_hours"] == round(8 / 3600, 4)


@pytest.mark.parametrize("witnesses", [["slurmctld"], ["slurmdbd"], ["slurmctld", "slurmdbd"]])
def test_a_suspension_that_no_poll_saw_counts_once(site, witnesses):
    site.clock.sleep(60)
    if "slurmctld" in witnesses:
        site.server.jobs = [suspended(site, "COMPLETED", NOW + 45, 5, end=NOW + 48)]
    if "slurmdbd" in witnesses:
        site.server.accounted = [accounted(42, 1, submit=NOW - 90, start=NOW, end=NOW + 48, suspended=40)]
    site.poll()
    assert site.cpu_seconds() == 2 * 8


def test_a_job_that_is_cancelled_while_suspended_ends_when_it_was_suspended(site):
    site.clock.sleep(60)
    for state in ("SUSPENDED", "CANCELLED"):
        site.server.jobs = [suspended(site, state, NOW + 5, 5, end=NOW + 5)]
        site.poll(2)
    assert site.cpu_seconds() == 2 * 5


def test_under_another_scheduler_a_job_is_suspended_from_poll_to_poll_also_over_a_restart(site):
    site.start(scheduler="pbs")
    for minute, state in enumerate(["running", "suspended", "suspended", "running", "running"]):
        if minute == 3:
            site.start(scheduler="pbs")
        site.recorder.record(Snapshot([], [JobRun("1", NOW, state, cpus=1, start_time=NOW)]), NOW + 60 * minute)
    site.recorder.flush()
    assert site.cpu_seconds() == 120


def test_a_history_and_a_spool_of_format_1_open_whole_and_are_corrected_from_slurmdbd(site):
    with sqlite3.connect(site.folder / "history.sqlite") as connection:
        connection.executescript((FORMAT_1 / "history.sql").read_text())
    (site.folder / "spool/000000000001.json.gz").write_bytes(gzip.compress((FORMAT_1 / "batch.json").read_bytes()))
    (site.folder / "accounting.json").write_text((FORMAT_1 / "accounting.json").read_text())
    tables = ("polls", "node_samples", "job_nodes", "gaps")
    before = {table: set(site.sql(f"SELECT * FROM muster_{table}")) for table in tables}
    assert (site.cpu_seconds(), len(site.history("trouble", "--since=@1"))) == (2 * (3600 + 720), 1)

    site.clock.sleep(780)
    site.server.accounted = [
        accounted(42, 1, submit=NOW - 3600, start=NOW - 3600, end=NOW, suspended=600),
        an_hour(3, 6),
    ]
    site.start()
    site.poll()
    assert all(rows and rows <= set(site.sql(f"SELECT * FROM muster_{table}")) for table, rows in before.items())
    assert (site.sql("SELECT version FROM muster_schema"), list((site.folder / "spool").iterdir())) == ([(2,)], [])
    assert site.cpu_seconds() == 2 * (3000 + 760 + 3600)


@pytest.mark.parametrize(
    "flag",
    [
        "MAINTENANCE",
        "RESERVED",
        "PLANNED",
        "COMPLETING",
        "REBOOT_ISSUED",
        "POWERING_DOWN",
        "BLOCKED",
        "PERFCTRS",
        "NEW",
    ],
)
def test_what_is_free_on_a_closed_node_is_not_idle(site, flag):
    site.server.nodes = [node(42, "c1", ("IDLE", flag), gres="gpu:2"), node(42, "c2", ("MIXED", flag), allocated=2)]
    site.server.jobs = [site.job(1)]
    site.poll()
    assert site.cpus() == [2, 0, 14]
    assert [site.metric(name, state="idle") for name in ("nodes", "memory_bytes")] == [0, 0]
    assert site.metric("gpus", type="", state="idle") == 0
    assert site.sql("SELECT unavailable_cpus FROM muster_polls") == [(14,)]


@pytest.mark.parametrize(
    ("fields", "cpus"),
    [
        ({}, [2, 6, 0]),
        ({"state": ["MIXED", "REBOOT_REQUESTED"]}, [2, 6, 0]),
        ({"owner": "ann"}, [2, 0, 6]),
        ({"mcs_label": "lab"}, [2, 0, 6]),
        ({"effective_cpus": 6}, [2, 4, 2]),
        ({"tres": "cpu=6,mem=4G"}, [2, 4, 2]),
        ({"alloc_memory": 3072, "specialized_memory": 1024}, [2, 0, 6]),
        ({"partitions": []}, [2, 0, 6]),
    ],
)
def test_a_busy_node_has_only_those_cpus_idle_that_a_job_can_get(site, fields, cpus):
    site.server.nodes, site.server.jobs = [{**node(42, "c1", ("MIXED",), allocated=2), **fields}], [site.job(1)]
    site.poll()
    assert site.cpus() == cpus


def test_a_node_is_idle_only_in_its_open_partitions(site):
    site.server.nodes = [node(42, "c1"), {**node(42, "c2"), "partitions": ["all", "gpu"]}]
    site.server.partitions = [partition(42, "all", "DOWN"), partition(42, "gpu")]
    site.poll()
    assert site.cpus() == [0, 8, 8]
    assert [site.metric("partition_nodes", partition=name, state="idle") for name in ("all", "gpu")] == [0, 1]
