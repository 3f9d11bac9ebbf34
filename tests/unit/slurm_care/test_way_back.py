"""What is kept for the way back from an upgrade, which jobs stand in its way, and what it puts back."""

import os
import pwd
import signal
import struct
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import Job
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Machine
from ansible_collections.muster.hpc.plugins.module_utils._families.care import names
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import package_moves
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care import (
    backup,
    job_state,
    queue_plan,
    restore_checks,
    restore_queue,
    scheduling,
    switched_off,
    way_back,
    way_back_head,
    way_back_host,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.queue_plan import Queued
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.switched_off import (
    DatabaseAnswer,
    GoingBack,
    RestoreJournal,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.way_back_host import JobsHere
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.head import Head
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.host import SlurmHost
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.keys import read_keys
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import Record, load_record, save_record
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.render import HEADER
from ansible_collections.muster.hpc.plugins.module_utils._host.packages import Distribution
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix

NAME, USER = "20260101T000000Z", pwd.getpwuid(os.getuid()).pw_name
OLD, NEW = "24.11.5", "26.05.5"
PROTOCOLS = {OLD: 42 << 8, "24.11.7": 42 << 8, NEW: 45 << 8}
SAVED, DAY = 1_700_000_000, 86400
NODE = SlurmHost("c01", ["compute"], node_name="c01", primary="head")


class Site:
    """A controller with one package. Job ids up to 9 were given out at its backup, and 11 when slurmctld stopped."""

    def __init__(self, folder):
        self.version, self.is_up, self.jobs, self.partitions = OLD, False, [], {"all": "UP", "spare": "DOWN"}
        self.script = "#!/bin/sh\nsleep 9\n"
        runner = ScriptedRunner(
            sacct=lambda arguments, given: "",
            tar=lambda arguments, given: subprocess.check_output(["tar", *arguments], text=True),
            systemctl=self.systemctl,
            scontrol=self.scontrol,
            squeue=self.squeue,
            scancel=self.scancel,
            **dict.fromkeys(["slurmctld", "sinfo"], lambda arguments, given: f"slurm {self.version}"),
            **{"dpkg-query": lambda arguments, given: f"installed slurmd {self.version}-1 slurm-wlm\n"},
        )
        prefix = fake_prefix(
            folder / "slurm", ["slurmctld", "sinfo", "scontrol", "squeue", "scancel", "sacct", "slurmstepd"]
        )
        self.head = Head(Installation(runner, prefix), InstantClock(), folder / "lock")
        self.state, self.backups, self.conf_dir = folder / "state", folder / "backups", self.head.installation.conf_dir
        self.home = self.state / "muster"
        self.write(10, "backup", SAVED - 100)
        self.head.point_at(self.home)
        (self.conf_dir / "slurmdbd.conf").write_text("StoragePass=before\nOld=yes\n")
        backup.archive_state(self.head, self.state, self.backups / NAME, USER, [7])
        self.way = way_back.WayBack(NAME, OLD, "26.05", self.head.clock.now() + DAY)

    def write(self, next_id, name, saved):
        self.home.mkdir(parents=True, exist_ok=True)
        header = b"\0\0\0\x11PROTOCOL_VERSION\0" + struct.pack(">HQI", PROTOCOLS[self.version], saved, next_id)
        (self.state / "job_state").write_bytes(header + name.encode())
        save_record(self.home, Record(name, files={"slurm.conf": f"ClusterName=c\n# {name}\n"}))
        for key, size in (("munge", 128), ("jwt", 32)):
            (self.home / f"{key}.key").write_bytes(name[0].encode() * size)

    def keep(self, to=NEW, way=None):
        package_moves.KEPT.mkdir(exist_ok=True)
        for version in (self.version, to):
            (package_moves.KEPT / f"slurmd_{version}-1.deb").touch()
        move = package_moves.Move(self.version, to, {"slurmd": f"{self.version}-1"}, {"slurmd": f"{to}-1"})
        return way_back.keep(self.head, way or self.way, move, str(self.backups), ["state"])

    def upgrade(self, to=NEW, runs=True):
        self.keep(to)
        self.write(12, "last", SAVED)
        way_back.keep_last_state(self.head)
        self.version = to
        if runs:
            self.write(50, "newer", SAVED + 1000)
        self.is_up = runs
        return self

    def add_job(self, number, state, since, label=""):
        fields = {"JobID": number, "JobArrayID": label or number, "State": state, "SubmitTime": since}
        self.jobs.append({**fields, "StartTime": since, "NodeList": "" if state == "PENDING" else "c01"})

    def systemctl(self, arguments, given):
        is_active = self.is_up and arguments[-1] == "slurmctld"
        return f"ActiveState={'active' if is_active else 'inactive'}\nSubState=x\n\n" * len(arguments)

    def scontrol(self, arguments, given):
        if arguments[0] == "write":
            return self.script
        if arguments == ["ping"]:
            return f"Slurmctld(primary) at head is {'UP' if self.is_up else 'DOWN'}\n"
        if arguments[0] == "update":
            self.partitions[arguments[1].partition("=")[2]] = arguments[2].partition("=")[2]
        shown = self.partitions if arguments[-1] == "partitions" else {}
        return "".join(f"PartitionName={name} State={state}\n" for name, state in shown.items())

    def squeue(self, arguments, given):
        if "--steps" in arguments:
            return ""
        fields = [each.partition(":") for each in arguments[-1].partition("=")[2].split(",")]
        jobs = [job for job in self.jobs if "--states=all" in arguments or job["State"] != "CANCELLED"]
        return "".join("".join(f"{job.get(name, '')}{end}" for name, _colon, end in fields) + "\n" for job in jobs)

    def scancel(self, arguments, given):
        for job in self.jobs:
            if {str(job["JobArrayID"]), str(job["JobArrayID"]).partition("_")[0]} & set(arguments):
                job["State"] = "CANCELLED"
        return ""

    def commit(self, here=None, end_newer_jobs=False):
        standing = way_back_head.look(self.head)
        way_back_head.close(self.head, standing.replaced)
        return way_back_head.commit(self.head, here or JobsHere(), standing.going.queue_due, True, end_newer_jobs)

    def put_state_back(self):
        self.is_up = False
        way_back_head.set_state_aside(self.head, [7])
        self.version = OLD
        way_back_head.put_state_back(Machine(self.head.installation.runner, self.head.clock), self)

    def open(self, machine):
        return self.head

    def choose(self, name="", force=False):
        return restore_checks.check_state(self.head, str(self.backups), name, str(self.state), None, force)


@pytest.fixture(name="site")
def a_site(tmp_path, monkeypatch):
    for name in ("STOPPED", "RESTORING", "LOADING"):
        monkeypatch.setattr(switched_off, name, tmp_path / name)
    monkeypatch.setattr(scheduling, "DROP_IN", tmp_path / "drop-in")
    monkeypatch.setattr(Distribution, "of_this_host", lambda: Distribution("debian", 13, "apt"))
    monkeypatch.setattr(package_moves, "KEPT", tmp_path / "packages")
    monkeypatch.setattr(way_back, "FOLDER", tmp_path / "way-back")
    monkeypatch.setattr(way_back, "UNITS", tmp_path / "units")
    way_back.UNITS.mkdir()
    return Site(tmp_path)


def what_is_left(site):
    folders = (site.backups, way_back.UNITS, package_moves.KEPT)
    return [path.name for folder in folders for path in folder.iterdir()] + [way_back.FOLDER.exists()]


def test_deleting_old_backups_leaves_the_one_that_the_way_back_needs(site):
    site.upgrade()
    backup.archive_state(site.head, site.state, site.backups / "20260202T000000Z", USER, [])
    names.expire(site.backups, "state", "state.tar.gz", keep=1)
    assert not (site.backups / NAME).exists()
    assert way_back_head.look(site.head).queue.next_id == 12
    assert site.choose().name == "20260202T000000Z"


def test_acceptance_frees_all_but_the_backup_itself_and_the_installed_packages(site):
    assert way_back.free(site.upgrade().head).changes
    assert what_is_left(site) == [NAME, f"slurmd_{NEW}-1.deb", False]
    assert not way_back.free(site.head).changes


def test_the_timer_frees_the_same_at_the_stated_time(site):
    site.upgrade()
    assert "OnCalendar=2027-01-16 08:00:00 UTC" in (way_back.UNITS / "muster-way-back.timer").read_text()
    command = (way_back.UNITS / "muster-way-back.service").read_text().partition("ExecStart=")[2].split()
    assert all(Path(path).is_relative_to(site.backups.parent) for path in command[2:])
    subprocess.check_call(command)
    assert what_is_left(site) == [NAME, f"slurmd_{NEW}-1.deb", False]


def test_doctor_says_that_the_way_back_is_open_until_its_time_and_then_it_is_refused(site):
    site.upgrade()
    assert "from Slurm 26.05 to 24.11.5 is open until 2027-01-16 08:00 UTC" in way_back.notices(site.head)[0]
    assert not list(way_back.findings(site.head))
    site.head.clock.sleep(2 * DAY)
    assert not way_back.notices(site.head)
    assert "its files are still here" in next(way_back.findings(site.head))
    with pytest.raises(MusterError, match="closed at 2027-01-16 08:00 UTC"):
        way_back_head.look(site.head)


def test_a_way_back_that_has_begun_outlasts_its_time_and_cannot_be_accepted_away(site):
    site.upgrade().commit()
    site.head.clock.sleep(2 * DAY)
    assert way_back_head.look(site.head).going.queue_due
    with pytest.raises(MusterError, match="Run go_back again first"):
        way_back_head.check_may_accept(site.head)


def test_a_second_try_of_the_upgrade_keeps_what_the_first_kept(site):
    site.upgrade()
    (site.conf_dir / "slurmdbd.conf").write_text("New=yes\n")
    assert not site.keep(way=replace(site.way, until=0)).changes
    way_back.keep_last_state(site.head)
    assert (way_back.load().until, way_back.kept_header(way_back.load()).next_id) == (site.way.until, 12)
    assert "Old=yes" in (way_back.FOLDER / "slurmdbd.conf").read_text()


def test_a_try_that_moved_nothing_is_no_way_back_also_once_its_packages_are_deleted(site):
    site.keep()
    for path in package_moves.KEPT.iterdir():
        path.unlink()
    assert not way_back.find(site.head).has_moved


def test_a_host_that_never_had_the_old_release_keeps_nothing(site):
    site.version = NEW
    site.keep("26.05.6")
    assert way_back.load() is None


def test_a_damaged_copy_is_found_before_anything_changes(site):
    site.upgrade()
    (site.backups / f"{NAME}-way-back/last/state.tar.gz").write_text("x")
    with pytest.raises(MusterError, match="missing or damaged"):
        way_back_head.look(site.head)


KEPT_HEADER = job_state.Header(SAVED, 12)


@pytest.mark.parametrize(
    ("job", "is_lost"),
    [
        (Job(7, "7", submit_time=SAVED - 9, start_time=SAVED - 5), False),
        (Job(8, "8", state="PENDING", submit_time=SAVED - 9), False),
        (Job(8, "8", state="PENDING", submit_time=SAVED + 9), False),  # requeued
        (Job(8, "8", submit_time=SAVED - 9, start_time=SAVED + 5), True),
        (Job(8, "8", state="SUSPENDED", submit_time=SAVED - 9, start_time=SAVED + 5), True),
        (Job(20, "9_3", submit_time=SAVED - 9, start_time=SAVED + 5), True),
        (Job(9, "9_[4-9]", state="PENDING", submit_time=SAVED - 9), False),
        (Job(12, "12", state="PENDING", submit_time=SAVED + 1), True),
        (Job(13, "12+1", state="PENDING", submit_time=SAVED + 1), True),
        (Job(12, "12", state="COMPLETING", submit_time=SAVED + 1, start_time=SAVED + 5), False),
    ],
)
def test_a_job_is_lost_if_the_kept_state_lacks_it_or_its_start(job, is_lost):
    assert way_back_head.newer_jobs([job], KEPT_HEADER, ids_started_over=False) == [job] * is_lost


def test_a_newer_job_is_known_after_the_ids_have_started_over():
    job = Job(2, "2", state="PENDING", submit_time=SAVED + 1)
    assert way_back_head.newer_jobs([job], KEPT_HEADER, ids_started_over=True) == [job]


def test_an_older_job_with_a_step_of_the_newer_release_is_refused(site):
    site.upgrade().add_job(7, "RUNNING", SAVED - 5)
    assert way_back_head.check(site.head, JobsHere([7]), [], False) == []
    with pytest.raises(MusterError, match=r"Refused: job 7 .* end_newer_jobs"):
        way_back_head.check(site.head, JobsHere([7], [7]), [], False)


def test_an_older_job_that_loops_over_srun_is_refused_and_is_not_cancelled_if_the_admin_insists(site):
    site.upgrade().add_job(7, "RUNNING", SAVED - 5)
    site.script = "#!/bin/sh\nwhile true; do srun x; done\n"
    with pytest.raises(MusterError, match="job 7 may start a step"):
        way_back_head.check(site.head, JobsHere([7]), [], False)
    assert site.commit(JobsHere([7]), end_newer_jobs=True) == []


def test_a_job_that_slips_in_before_the_partitions_close_is_refused_and_they_are_as_before(site):
    site.upgrade().add_job(49, "PENDING", SAVED + 5)
    with pytest.raises(MusterError, match="job 49"):
        site.commit()
    assert site.partitions == {"all": "UP", "spare": "DOWN"}
    assert (switched_off.restore_journal(), scheduling.DROP_IN.exists()) == (None, False)


def test_ending_newer_jobs_spares_the_older_task_of_the_same_array(site):
    site.upgrade()
    site.add_job(10, "RUNNING", SAVED - 5, "9_1")
    site.add_job(9, "RUNNING", SAVED + 5, "9_2")
    assert site.commit(end_newer_jobs=True) == [9]
    assert switched_off.restore_journal().in_queue == {"9_1": queue_plan.STARTED, "9_2": queue_plan.FAILED}


def test_a_second_try_knows_which_partitions_the_admin_had_closed(site):
    site.upgrade().commit()
    assert set(site.partitions.values()) == {"INACTIVE"}
    site.commit()
    assert switched_off.restore_journal().orders.closed == {"spare": "DOWN"}


def test_a_second_try_refuses_a_job_that_a_restarted_newer_slurmctld_has_taken(site):
    site.upgrade().commit()
    site.add_job(50, "PENDING", SAVED + 2000)
    with pytest.raises(MusterError, match="job 50"):
        site.commit()
    assert switched_off.restore_journal().going_back.is_committed


def test_jobs_that_a_silent_slurmctld_may_have_are_refused(site):
    site.upgrade().is_up = False
    with pytest.raises(MusterError, match="jobs 12 to 49 were submitted"):
        way_back_head.check(site.head, JobsHere([7]), [], False)
    assert site.commit(JobsHere([7, 30]), end_newer_jobs=True) == [30]


def test_a_newer_slurmctld_that_never_ran_costs_no_job_and_holds_none(site):
    assert site.upgrade(runs=False).commit(JobsHere([7, 11])) == []
    queue = [Queued("8", 8)]
    known = restore_queue.known_statuses(queue, switched_off.restore_journal())
    assert queue_plan.plan_queue(queue, known, [], []) == queue_plan.QueuePlan()


def test_after_an_upgrade_within_a_release_the_state_stays_with_all_its_jobs(site):
    site.upgrade("24.11.7").add_job(49, "RUNNING", SAVED + 5)
    assert not way_back_head.look(site.head).going.queue_due
    assert site.commit(JobsHere([49])) == []


def test_a_job_that_is_not_in_the_last_queue_does_not_run_though_a_database_that_lags_says_it_waits():
    answer = DatabaseAnswer({"8": queue_plan.WAITING, "9": queue_plan.WAITING})
    journal = RestoreJournal(
        NAME, in_queue={"9": queue_plan.WAITING}, in_database=answer, going_back=GoingBack(doubts_database=True)
    )
    queue = [Queued("8", 8), Queued("9", 9)]
    assert queue_plan.plan_queue(queue, restore_queue.known_statuses(queue, journal), [], []).hold == ["8"]


def test_the_last_queue_comes_back_with_the_backups_record_the_keys_in_use_and_the_next_job_id(site):
    site.upgrade().commit()
    for name in ("dbd.messages", "resv_state.old", "qos_usage", "someone-elses"):
        (site.state / name).touch()
    for _try in range(2):
        site.put_state_back()
    assert sorted(path.name for path in site.state.iterdir()) == ["job_state", "muster", "someone-elses"]
    assert (site.state / "job_state").read_bytes().endswith(b"last")
    assert job_state.read_header(site.state / "job_state").next_id == 50
    assert (load_record(site.home).cluster_name, read_keys(site.home)["jwt"]) == ("backup", b"n" * 32)
    assert "# backup\n\nMinJobAge=2\nSlurmdTimeout=0\n" in (site.conf_dir / scheduling.CONF_FILE).read_text()
    (copy,) = site.backups.glob("*-replaced")
    assert (backup.verified(copy, "state").version, job_state.header_in(copy / "state.tar.gz").next_id) == (NEW, 50)


def test_the_old_files_come_back_with_the_password_in_use(site):
    site.upgrade()
    (site.conf_dir / "slurmdbd.conf").write_text("New=yes\nStoragePass=a\\1$\n")
    (site.conf_dir / "plugstack.conf").write_text(f"{HEADER}required new.so\n")
    (site.conf_dir / "topology.conf").write_text("# The admin's\n")
    way_back_host.put_files_back(site.head, way_back.load())
    assert (site.conf_dir / "slurmdbd.conf").read_text() == "StoragePass=a\\1$\nOld=yes\n"
    assert [(site.conf_dir / name).exists() for name in ("plugstack.conf", "topology.conf")] == [False, True]


@pytest.fixture(name="start_step")
def processes_that_are_named_as_slurms_are():
    started = []

    def start(job):
        script = "import subprocess; job = subprocess.Popen(['sleep', '60']); print(job.pid, flush=True); job.wait()"
        command = [f"slurmstepd: [{job}.batch]", "-S", "-c", script]
        environment = {"PYTHONHOME": sys.base_prefix, "PATH": os.defpath}
        step = subprocess.Popen(command, executable=sys.executable, env=environment, stdout=subprocess.PIPE)
        started.append((step, int(step.stdout.readline())))
        return started[-1]

    yield start
    for step, child in started:
        if step.poll() is None:
            os.kill(child, signal.SIGKILL)
        step.communicate()


def test_a_step_is_newer_if_it_began_after_the_new_packages_came_and_only_such_a_job_is_killed(site, start_step):
    older_id, newer_id = 4_000_000_000 + 2 * os.getpid(), 4_000_000_001 + 2 * os.getpid()
    older, _child = start_step(older_id)
    time.sleep(0.05)
    Path(site.upgrade().head.installation.program("slurmstepd")).touch()
    time.sleep(0.05)
    newer, _child = start_step(newer_id)
    found = way_back_host.claim(site.head, NODE)
    assert (older_id in found.jobs, older_id in found.newer, newer_id in found.newer) == (True, False, True)

    way_back_host.go_back(site.head, NODE, False, [newer_id], "")

    assert (newer.communicate(timeout=10)[0], newer.returncode, older.poll()) == (b"", -signal.SIGKILL, None)


@given(st.binary(max_size=60))
def test_any_start_of_a_state_file_gives_a_header_or_none(content):
    header = job_state.parse_header(b"\0\0\0\x11PROTOCOL_VERSION\0" + content)
    expected = struct.unpack(">HQI", content[:14]) if len(content) >= 14 else None
    assert (header and (header.protocol, header.saved, header.next_id)) == expected


def test_restore_says_that_it_changes_no_package_and_names_the_way_back(site):
    assert site.choose().warnings == []
    (warning,) = site.upgrade().choose().warnings
    assert f"is of Slurm {OLD}, and the controller has {NEW}. A restore changes no package" in warning
    assert f"To return to {OLD}, run the playbook go_back" in warning


@pytest.mark.parametrize(
    ("installed", "words"), [("24.05.1", "Upgrade to 24.11 first"), ("26.11.0", "older than 25.05")]
)
def test_restore_refuses_a_backup_that_the_installed_release_cannot_read(site, installed, words):
    site.version = installed
    with pytest.raises(MusterError, match=words):
        site.choose()


def test_restore_does_not_take_up_a_way_back_unless_it_is_told_to_replace_it(site):
    site.upgrade().commit()
    with pytest.raises(MusterError, match="Run go_back again"):
        site.choose()
    assert site.choose(NAME, force=True).queue_due
