"""What a restore keeps of the time since its backup: the keys, the job ids and the jobs' ends."""

import json
import os
import pwd
import shutil
import struct
import subprocess

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Machine
from ansible_collections.muster.hpc.plugins.module_utils._families.certificates import authority
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care import (
    backup,
    job_state,
    queue_plan,
    restore_checks,
    restore_keys,
    restore_queue,
    restore_state,
    scheduling,
    switched_off,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.queue_plan import Queued, QueuePlan
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.head import Head
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.keys import read_keys
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import Record, load_record, save_record
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix

NAME, USER = "20260101T000000Z", pwd.getpwuid(os.getuid()).pw_name
REVOKED, IN_USE = ({"munge": fill * 128, "jwt": fill * 32} for fill in (b"r", b"u"))
NO_TASK = str(0xFFFFFFFE)


class Site:
    """A head whose slurmctld is stopped, with a backup from before a rotation and 40 more jobs."""

    def __init__(self, folder):
        runner = ScriptedRunner(
            tar=lambda arguments, given: subprocess.check_output(["tar", *arguments], text=True),
            systemctl=lambda arguments, given: "ActiveState=inactive\nSubState=dead\n",
        )
        self.head = Head(Installation(runner, fake_prefix(folder / "slurm", [])), InstantClock(), folder / "lock")
        self.state, self.backups = folder / "state", folder / "backups"
        self.home = self.state / "muster"
        self.write(REVOKED, 10, "old")
        backup.archive_state(self.head, self.state, self.backups / NAME, USER, [])
        self.write(IN_USE, 50, "new")

    def write(self, keys, next_id, name):
        self.home.mkdir(parents=True, exist_ok=True)
        (self.home / "changes").mkdir(exist_ok=True)
        (self.home / f"changes/{next_id}.json").touch()
        (self.state / "job_state").write_bytes(
            b"\0\0\0\x11PROTOCOL_VERSION\0" + struct.pack(">HQI", 42 << 8, 1_700_000_000, next_id) + name.encode()
        )
        save_record(self.home, Record(name, files={"slurm.conf": "ClusterName=c\nSchedulerParameters=defer\n"}))
        for key, content in keys.items():
            (self.home / f"{key}.key").write_bytes(content)

    def choose(self, name="", force=False):
        return restore_checks.check_state(self.head, str(self.backups), name, str(self.state), None, force)

    def restore(self, name="", force=False, offered=None):
        chosen = self.choose(name, force)
        restore_state.begin(self.head, chosen.name, chosen.replaced, chosen.force, None)
        machine = self.machine(restore_keys.encoded(offered or {}))
        self.restored = restore_state.restore_state(machine, self, str(self.backups), chosen.name, [7])
        return chosen

    def machine(self, secrets):
        return Machine(self.head.installation.runner, self.head.clock, secrets=secrets)

    def open(self, machine):
        """As Slurm's location does, with a lock that needs no root."""
        return self.head

    def lose(self):
        subprocess.check_call(["rm", "-r", self.state])


@pytest.fixture(name="site")
def a_site(tmp_path, monkeypatch):
    for name in ("STOPPED", "RESTORING", "LOADING"):
        monkeypatch.setattr(switched_off, name, tmp_path / name)
    monkeypatch.setattr(scheduling, "DROP_IN", tmp_path / "drop-in")
    return Site(tmp_path)


def test_a_forced_restore_keeps_the_keys_and_the_next_job_id(site):
    site.restore(force=True)
    assert (site.state / "job_state").read_bytes().endswith(b"old")
    assert load_record(site.home).cluster_name == "old"
    assert read_keys(site.home) == IN_USE
    assert job_state.read_header(site.state / "job_state").next_id == 50


@pytest.mark.parametrize(("lost", "kept"), [("nothing", {"10", "50"}), ("the state", {"10"}), ("the record", {"10"})])
def test_the_timeline_comes_back_and_keeps_what_came_after_the_backup(site, lost, kept):
    if lost == "the record":
        subprocess.check_call(["rm", "-r", site.home])
        restore_state.restore_home(site.machine({}), site, str(site.backups), NAME)
    else:
        if lost == "the state":
            site.lose()
        site.restore(force=True)
    assert {path.stem for path in (site.home / "changes").iterdir()} == kept


def test_a_lost_head_takes_the_keys_that_other_hosts_use_and_never_the_backups(site):
    site.lose()
    site.restore(offered={"munge": IN_USE["munge"]})
    assert read_keys(site.home)["munge"] == IN_USE["munge"]
    assert read_keys(site.home)["jwt"] != REVOKED["jwt"]
    assert site.restored.new_keys == ["jwt"]
    assert "Every token is void" in restore_keys.warnings_about(site.restored.new_keys)[0]


def test_a_key_is_taken_from_other_hosts_only_if_they_agree_on_it():
    held = {"head": {}, "c01": {"munge": "new"}, "head2": {"munge": "new", "jwt": "j"}}
    assert restore_keys.find_holder(held, ["munge", "jwt"]) == ("head2", ["munge", "jwt"])
    assert restore_keys.find_holder({**held, "login1": {"munge": "revoked"}}, ["munge"]) == ("", [])


def test_a_restore_that_is_cut_short_starts_no_job_is_named_and_is_taken_up(site):
    first = site.restore(force=True)
    quiet = (site.head.installation.conf_dir / scheduling.CONF_FILE).read_text()
    assert quiet.endswith("SchedulerParameters=sched_interval=-1,bf_interval=-1,defer\n")
    assert f"The restore of {NAME} has not finished" in "".join(switched_off.host_findings(site.head))
    with pytest.raises(MusterError, match="Run restore again first"):
        backup.save_state(site.head, str(site.backups), 10)

    site.head.clock.sleep(60)
    second = site.restore()

    assert (second.queue_due, second.force, second.replaced) == (True, True, first.replaced)
    assert sorted(path.name for path in site.backups.iterdir()) == [NAME, first.replaced]
    assert job_state.read_header(site.state / "job_state").next_id == 50


def test_the_databases_first_answer_outlasts_a_second_try(site):
    site.restore(force=True)
    for highest_id in (49, 9):
        restore_queue.note_database(site.head, switched_off.DatabaseAnswer(highest_id=highest_id))
    assert switched_off.restore_journal().in_database.highest_id == 49


def test_a_head_that_lacks_only_its_record_keeps_its_queue(site):
    (site.home / "record.json").unlink()
    assert (site.choose().queue_due, site.choose().home_due) == (False, True)
    restore_state.restore_home(site.machine({}), site, str(site.backups), NAME)
    assert (site.state / "job_state").read_bytes().endswith(b"new")
    assert (load_record(site.home).cluster_name, read_keys(site.home)) == ("old", IN_USE)


def test_a_head_that_lacks_only_its_queue_keeps_its_record(site):
    (site.state / "job_state").unlink()
    assert site.restore().queue_due
    assert (site.state / "job_state").read_bytes().endswith(b"old")
    assert (load_record(site.home).cluster_name, read_keys(site.home)) == ("new", IN_USE)


def test_the_copy_that_force_saved_restores_with_its_running_jobs(site):
    copy = site.restore(force=True).replaced
    switched_off.RESTORING.unlink()
    site.head.clock.sleep(60)
    assert site.restore(copy, force=True).running == [7]
    assert (site.state / "job_state").read_bytes().endswith(b"new")


def test_either_folder_of_a_copy_by_an_earlier_release_stands_for_both(tmp_path):
    state, database = "20260102T000000Z-replaced", "20260102T000200Z-replaced"
    parts = {NAME: "state", state: "state", database: "database", "20260103T000000Z-replaced": "database"}
    for name, part in parts.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{part}.json").write_text(
            json.dumps({"format": 1, "sha256": "", "version": "24.11.5", "running": [3] if name == NAME else []})
        )
    for name in (state, database):
        assert [backup.folder_with(tmp_path, name, part).name for part in ("state", "database")] == [state, database]
    assert backup.running_in(tmp_path / state, backup.PartManifest("", "24.11.5")) == [3]


@pytest.mark.parametrize(
    ("highest", "exact", "has_database", "first"),
    [
        (49, True, True, 50),
        (49, False, True, 10_050),
        (9, False, False, 1_000_010),
        (2_999_899, False, False, 2_999_950),
    ],
)
def test_job_ids_skip_ahead_where_the_last_one_is_not_known(highest, exact, has_database, first):
    assert queue_plan.first_free_id(highest, exact, has_database, 3_000_000) == first


def test_the_database_says_what_became_of_jobs_and_of_each_task():
    rows = [
        ["5", "0", NO_TASK, "NULL", "7"],
        ["5", "0", NO_TASK, "NULL", "0"],
        ["6", "0", NO_TASK, "NULL", "3"],
        ["7", "0", NO_TASK, "NULL", "1024"],
        ["9", "8", "1", "NULL", "5"],
        ["8", "8", NO_TASK, "0x0E", "0"],
    ]
    expected = {"5": "waiting", "6": "succeeded", "7": "started", "8_1": "failed", "8_2": "waiting", "8_3": "waiting"}
    assert queue_plan.statuses_in_database(rows) == expected


def running(**more):
    return Queued("1", 1, "RUNNING", **{"nodes": ("c01",), **more})


@pytest.mark.parametrize(
    ("job", "status", "on_nodes", "plan"),
    [
        (Queued("1", 1), queue_plan.WAITING, [], QueuePlan()),
        (Queued("1", 1), queue_plan.SUCCEEDED, [], QueuePlan(cancel=["1"])),
        (Queued("1", 1), None, [], QueuePlan(hold=["1"])),
        (Queued("1", 1), queue_plan.HELD, [], QueuePlan(hold=["1"])),
        (Queued("1", 1), queue_plan.WAITING, [1], QueuePlan(hold=["1"])),
        (Queued("1", 1, reason="JobHeldAdmin"), None, [], QueuePlan()),
        (running(), None, [1], QueuePlan()),
        (running(), None, [], QueuePlan(cancel=["1"])),
        (running(), queue_plan.WAITING, [], QueuePlan()),
        (running(nodes=("unseen",)), None, [], QueuePlan(never_requeue=["1"])),
        (running(is_batch=False), None, [], QueuePlan()),
    ],
)
def test_a_job_runs_again_only_if_it_is_known_to_be_waiting(job, status, on_nodes, plan):
    assert queue_plan.plan_queue([job], {"1": status} if status else {}, on_nodes, ["c01"]) == plan


def test_an_array_is_held_as_a_whole_unless_some_of_it_is_to_run():
    queue = [Queued(label) for label in ("1_1", "1_2", "2_1", "2_2")]
    plan = queue_plan.plan_queue(queue, {"2_2": queue_plan.WAITING}, [], [])
    assert queue_plan.with_whole_arrays(plan, queue).hold == ["1", "2_1"]


@pytest.mark.parametrize(
    ("dependency", "status", "outcome"),
    [
        ("afterok:1_1(unfulfilled),singleton(unfulfilled)", queue_plan.SUCCEEDED, ([], {"2": "singleton"})),
        ("afterok:1_*(unfulfilled)", queue_plan.SUCCEEDED, ([], {"2": "afterok:1_2"})),
        ("afterok:1_1(unfulfilled)", queue_plan.FAILED, ([], {})),
        ("afterany:1_1(unfulfilled)", queue_plan.SUCCEEDED, ([], {})),
        ("afternotok:1_1(unfulfilled)", queue_plan.SUCCEEDED, (["2"], {})),
    ],
)
def test_taking_a_finished_job_out_neither_strands_nor_sets_off_its_dependants(dependency, status, outcome):
    queue = [Queued("1_1"), Queued("1_2"), Queued("2", dependency=dependency)]
    plan = queue_plan.plan_queue(queue, {"1_1": status, "1_2": queue_plan.WAITING, "2": queue_plan.WAITING}, [], [])
    assert (plan.hold, plan.dependencies) == outcome


def test_a_lost_head_gets_its_certificate_authority_back_and_one_that_has_it_keeps_it(site, tmp_path, monkeypatch):
    monkeypatch.setattr(authority, "FOLDER", tmp_path / "authority")
    machine = site.machine({})
    saved = authority.keep(machine, "").chain
    backup.archive_state(site.head, site.state, site.backups / "20260202T000000Z", USER, [])
    site.lose()
    shutil.rmtree(authority.FOLDER)
    site.restore()
    assert authority.look(machine).chain == saved
    shutil.rmtree(authority.FOLDER)
    newer = authority.keep(machine, "").chain
    site.restore(force=True)
    assert authority.look(machine).chain == newer != saved
