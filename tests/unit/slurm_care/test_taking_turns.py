"""The day-two jobs change the head under its lock, wait outside it, and note what they switch off."""

import fcntl
import time

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core import stored
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import JOB_FIELDS
from ansible_collections.muster.hpc.plugins.module_utils._engine import rolling
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care import (
    common,
    rotation,
    switched_off,
    upgrade,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.rolling import SlurmTurns
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.head import Head
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import Record, save_record
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix

C01 = [rolling.Target("c01", "c01", "c01")]


class Site(InstantClock):
    """A head with one node. It notes whether the lock is held at each change and each pause."""

    def __init__(self, folder):
        super().__init__()
        self.reason, self.busy, self.silent, self.active, self.started = "", False, False, True, self.seconds - 9
        self.flags, self.client = "", "N/A"
        self.changes, self.pauses, self.meanwhile = [], [], lambda: None
        runner = ScriptedRunner(scontrol=self.scontrol, squeue=self.squeue, systemctl=self.systemctl)
        self.head = Head(Installation(runner, fake_prefix(folder, ["scontrol", "squeue"])), self, folder / "lock")
        (folder / "home").mkdir()
        save_record(folder / "home", Record())
        self.head.point_at(folder / "home")
        stored.save(folder / "home/rolling.json", rolling.ROLLING_FORMAT, rolling.RollingJournal("reboot", "r", []))

    def is_locked(self):
        with self.head.lock_file.open("a") as stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def sleep(self, seconds):
        self.pauses.append(self.is_locked())
        self.meanwhile()
        super().sleep(seconds)

    def scontrol(self, arguments, given):
        if arguments[0] == "ping":
            return "Slurmctld(primary) at head is UP"
        if arguments[0] == "update":
            self.changes.append(self.is_locked())
            self.reason = arguments[-1].partition("Reason=")[2].strip('"')
        state = "IDLE" + self.flags + ("+DRAIN" if self.reason else "") + ("+NOT_RESPONDING" if self.silent else "")
        return f"NodeName=c01\n State={state}\n Partitions=hpc\n Reason={self.reason}\n"

    def squeue(self, arguments, given):
        separator = arguments[-1].rpartition(":")[2]
        job = {"JobID": "7", "JobArrayID": "7", "State": "RUNNING", "NodeList": "c01"}
        job |= {"AllocNodes": self.client, "BatchFlag": "1" if self.client == "N/A" else "0"}
        return "".join(job.get(name, "N/A") + separator for name in JOB_FIELDS) if self.busy else ""

    def systemctl(self, arguments, given):
        if arguments[0] == "stop":
            self.changes.append(self.is_locked())
            self.active = False
            raise KeyboardInterrupt
        entered = time.strftime("%a %Y-%m-%d %H:%M:%S.000000 UTC", time.gmtime(self.started))
        return f"ActiveState={'active' if self.active else 'inactive'}\nSubState=x\nActiveEnterTimestamp={entered}\n"


@pytest.fixture(name="site")
def a_site(tmp_path, monkeypatch):
    for name in ("STOPPED", "RESTORING", "LOADING"):
        monkeypatch.setattr(switched_off, name, tmp_path / name)
    return Site(tmp_path)


def test_rolling_drains_and_resumes_under_the_lock_and_waits_for_jobs_without_it(site):
    site.busy = True
    assert rolling.take_turns(SlurmTurns(site.head), "r", C01, 1).awaited == "job 7 on c01"
    assert "rolling has drained c01" in "".join(switched_off.drain_findings(site.head.slurm.nodes()))
    rolling.end(SlurmTurns(site.head), "r", ["c01"], complete=False)
    assert (site.changes, set(site.pauses), site.reason) == ([True, True], {False}, "")


def test_a_wait_that_outlives_its_playbook_does_not_undo_a_resume(site):
    site.busy, site.meanwhile = True, lambda: setattr(site, "reason", "")
    assert rolling.take_turns(SlurmTurns(site.head), "r", C01, 1).hosts == []
    assert (site.reason, len(site.changes)) == ("", 1)


def test_upgrade_resumes_under_the_lock_and_waits_for_the_node_without_it(site):
    site.reason, site.silent = "muster: upgrade", True
    assert "c01" in upgrade.release(site.head, ["c01"]).failed_nodes
    assert (site.changes, set(site.pauses)) == ([True], {False})


def test_a_drain_stays_that_is_made_while_rolling_waits_for_the_node_to_answer(site):
    site.reason, site.silent = rolling.IN_TURN, True
    site.meanwhile = lambda: setattr(site, "reason", "muster: firmware")
    rolling.settle(SlurmTurns(site.head), "r", {"c01": "c01"}, [])
    assert site.reason == "muster: firmware"


def test_a_node_that_does_not_answer_after_its_turn_is_drained_as_failed(site):
    site.reason, site.silent = rolling.IN_TURN, True
    assert "c01" in rolling.settle(SlurmTurns(site.head), "r", {"c01": "c01"}, [])
    assert site.reason == rolling.FAILED


def test_a_rotation_that_is_killed_with_slurmctld_stopped_is_named_and_can_be_run_again(site):
    with pytest.raises(KeyboardInterrupt):
        common.stop(site.head, ["slurmctld"], "rotate_keys", busy=["c01", "c02"])

    assert site.changes == [True]
    assert "rotate_keys stopped slurmctld" in "".join(switched_off.host_findings(site.head))
    assert rotation.check(site.head, ["munge"], ["c01", "c02"]) == ["c01", "c02"]
    with pytest.raises(MusterError, match="does not reach c02"):
        rotation.check(site.head, ["munge"], ["c01"])
    site.started = site.now() + 1
    assert not list(switched_off.host_findings(site.head))


@pytest.mark.parametrize("flags", ["+CLOUD", "+CLOUD+DRAIN", "+CLOUD+POWERING_UP+NOT_RESPONDING"])
def test_a_rotation_and_an_upgrade_name_the_autoscaled_vms_that_run(site, flags):
    site.flags = flags
    words = (
        r"autoscaled VM c01, which would keep the .*PartitionName=hpc State=DOWN.*NodeName=c01 State=POWER_DOWN_ASAP"
    )
    with pytest.raises(MusterError, match=words):
        rotation.check(site.head, ["munge"], [])
    with pytest.raises(MusterError, match=words):
        upgrade.begin(site.head, "25.05", {}, heads_move=True)
    assert rotation.check(site.head, ["jwt"], []) == []
    assert not upgrade.begin(site.head, "25.05", {}, heads_move=False).backup


@pytest.mark.parametrize("flags", ["+CLOUD+POWERED_DOWN", "+CLOUD+POWERING_DOWN"])
def test_a_vm_that_is_off_stops_neither_a_rotation_nor_an_upgrade(site, flags):
    site.flags = flags
    assert rotation.check(site.head, ["munge"], []) == []
    assert not upgrade.begin(site.head, "25.05", {}, heads_move=True).backup


@pytest.mark.parametrize(
    ("client", "is_its_own"),
    [("Login1.example.org", True), ("10.0.0.5", True), ("login1-ib", True), ("localhost", True), ("10.0.0.6", False)],
)
def test_a_login_host_waits_for_its_srun_by_whatever_name_slurmctld_knows_it(tmp_path, monkeypatch, client, is_its_own):
    known = {"login1-ib": ["10.1.0.5"], "10.0.0.5": ["10.0.0.5"], "10.0.0.6": ["10.0.0.6"]}
    monkeypatch.setattr(rolling, "addresses_of", lambda name: [*known.get(name, [])])
    monkeypatch.setattr(rolling, "short_hostname", lambda: "login1")
    site = Site(tmp_path)
    site.busy, site.client = True, client
    login = rolling.Target("login", "", "login1", addresses=("10.0.0.5", "10.1.0.5"))
    assert rolling.take_turns(SlurmTurns(site.head), "r", [login], 1).hosts == ([] if is_its_own else ["login"])
