"""backup and restore on a head, with real archives, over a scheduler whose whole state is one file."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.codec import decode, encode
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._engine.care import (
    Care,
    Entry,
    JobsHere,
    Layout,
    unfinished_restore,
)
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining import removals
from ansible_collections.muster.hpc.plugins.module_utils._engine.lifecycle import Hold, Node, Step
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Machine
from ansible_collections.muster.hpc.plugins.module_utils._engine.schedulers import SchedulerFamily
from ansible_collections.muster.hpc.plugins.module_utils._families.care import daemons, freezing, head
from ansible_collections.muster.hpc.plugins.module_utils._families.certificates import authority
from stand_ins.machine import InstantClock, ScriptedRunner

RUNS, WAITS, NEWER = Entry("1", "1", ["n1"]), Entry("2", "2", tasks=1), Entry("3", "3", ["n1"])
NODES = head.Nodes({"n1": JobsHere(["1"], ["1"]), "n2": JobsHere()})


class Killed(BaseException):
    pass


class Small(Care, SchedulerFamily):
    """Its own family, Care and nodes. It is killed at the change whose number is `fatal`."""

    name, title, warnings = "small", "Small", []

    def __init__(self, folder):
        def tar(arguments, given):
            done = subprocess.run(["tar", *arguments], capture_output=True, text=True, check=False)
            self._may_die()
            return Reply(done.returncode, done.stdout, done.stderr)

        super().__init__(Machine(ScriptedRunner(tar=tar), InstantClock()), {})
        self.spool, self.up, self.fatal = folder / "spool", True, None
        self.spool.mkdir(0o750)
        (self.spool / "accounting").write_text("")
        state = {"jobs": encode([RUNS, WAITS]), "drains": {"n1": "", "n2": ""}, "next": 3, "paused": False}
        (self.spool / "state").write_text(json.dumps(state))
        self.head = head.Head(self, self.machine, head.Place("", {}, "head", str(folder / "backups")))

    def _may_die(self):
        if self.fatal is not None:
            self.fatal -= 1
            if self.fatal < 0:
                self.fatal = None
                raise Killed

    @property
    def state(self):
        return json.loads((self.spool / "state").read_text())

    def change(self, **changes):
        self._may_die()
        (self.spool / "state").write_text(json.dumps({**self.state, **encode(changes)}))

    def _asked(self):
        if not self.up:
            raise MusterError("It is down.")
        return self.state

    def care_on(self, machine, location):
        return self

    nodes = care_on

    def observe(self, names):
        drains = self._asked()["drains"]
        return [
            Node(name, name in drains, Hold.OURS if drains.get(name) else Hold.NONE, drains.get(name, ""))
            for name in names
        ]

    def apply(self, step, nodes, reason):
        drains = {**self.state["drains"], **{node.name: reason for node in nodes}}
        gone = [node.name for node in nodes if step is Step.REMOVE]
        self.change(drains={name: why for name, why in drains.items() if name not in gone})

    def lacks(self):
        return "" if (self.spool / "state").exists() else "has no state"

    def layout(self):
        return Layout([str(self.spool)], [str(self.spool / "accounting")], [str(self.spool)], left_out=["*.lock"])

    def writers(self):
        return []

    def node_names(self):
        return list(self._asked()["drains"])

    def queue(self):
        return decode(list[Entry], self._asked()["jobs"])

    def ended_since(self, seconds):
        return set((self.spool / "accounting").read_text().split())

    def closed(self, other_than):
        return []

    def close(self, closed):
        self._may_die()

    def pause(self):
        self.change(paused=True)

    def go_on(self):
        self.change(paused=False)

    def stop(self):
        self._may_die()
        self.up = False

    def start(self, apply_stage):
        assert self.state["paused"]
        self.up = True

    def next_number(self):
        return self.state["next"]

    def set_next_number(self, number):
        self.change(next=number)

    def hold(self, entries):
        self.change(jobs=[replace(each, is_held=True) if each in entries else each for each in self.queue()])

    def requeue(self, entries):
        assert not entries

    def take_out(self, entries):
        self.change(jobs=[each for each in self.queue() if each not in entries])

    def back_up(self, keep=10):
        self.machine.clock.sleep(60)
        name = head.save(self.head, "", keep)
        self.machine.clock.sleep(60)
        return name

    def lose(self):
        self.up = False
        shutil.rmtree(self.spool)

    def restore(self, backup="", force=False, end_newer_jobs=False, nodes=NODES):
        request = head.Request(backup, force, end_newer_jobs)
        head.begin(self.head, head.check(self.head, request, nodes), request, nodes)
        head.unpack(self.head)
        head.start(self.head, None)
        return head.settle(self.head, nodes.asked)


@pytest.fixture(name="small")
def a_small_scheduler(tmp_path, monkeypatch):
    monkeypatch.setattr(removals, "FOLDER", tmp_path / "muster")
    monkeypatch.setattr(authority, "FOLDER", tmp_path / "muster/authority")
    authority.FOLDER.mkdir(parents=True)
    (authority.FOLDER / "authority.pem").write_text("first")
    return Small(tmp_path)


def test_a_lost_head_gets_its_jobs_and_its_authority_back_and_holds_what_may_have_run(small):
    (small.spool / "server.lock").touch()
    small.back_up()
    small.lose()
    shutil.rmtree(removals.FOLDER)

    outcome = small.restore()

    assert small.queue() == [RUNS, replace(WAITS, is_held=True)]
    assert "Job 2 may have run" in outcome.warnings[0]
    assert (small.state["next"], small.state["paused"]) == (1_000_003, False)
    assert (authority.FOLDER / "authority.pem").read_text() == "first"
    assert (small.spool.stat().st_mode & 0o777, (small.spool / "server.lock").exists()) == (0o750, False)


@pytest.mark.parametrize("moment", range(14))
def test_going_back_keeps_what_has_happened_since_wherever_it_is_cut_short(small, moment):
    small.change(jobs=[RUNS, WAITS, Entry("0", "0", tasks=1)])
    small.back_up()
    small.change(jobs=[RUNS, WAITS], drains={"n1": "muster: fan"}, next=9)
    (small.spool / "accounting").write_text("0")
    (small.spool / "newer").touch()
    (authority.FOLDER / "authority.pem").write_text("second")
    removals.Removals.of("small").remember({"n2": {}})

    small.fatal = moment
    with pytest.raises(Killed):
        small.restore(force=True)
    assert "has not finished" in unfinished_restore("small")
    with pytest.raises(MusterError, match="has not finished"):
        small.back_up()
    small.restore()

    assert small.state == {"jobs": encode([RUNS, WAITS]), "drains": {"n1": "muster: fan"}, "next": 9, "paused": False}
    assert sorted(path.name for path in small.spool.iterdir()) == ["accounting", "state"]
    assert (authority.FOLDER / "authority.pem").read_text() == "second"
    assert not unfinished_restore("small")


def test_a_forced_restore_can_be_undone(small):
    small.back_up()
    dropped = Entry("3", "3", tasks=1)
    small.change(jobs=[RUNS, WAITS, dropped])
    small.restore(force=True, end_newer_jobs=True)
    assert small.queue() == [RUNS, WAITS]
    (copy,) = Path(small.head.place.folder).glob("*-replaced")
    small.machine.clock.sleep(60)
    small.restore(copy.name, force=True)
    assert small.queue() == [RUNS, WAITS, replace(dropped, is_held=True)]


@pytest.mark.parametrize(
    ("since", "options", "words"),
    [
        (lambda small: None, {}, "has its state, so site.yml repairs it"),
        (lambda small: small.change(jobs=[RUNS, NEWER]), {"force": True}, "job 3 was submitted or started after"),
        (Small.lose, {"nodes": head.Nodes({**NODES.asked, "n2": JobsHere(["3"])})}, "job 3 was submitted or started"),
        (Small.lose, {"nodes": head.Nodes({"n1": JobsHere()})}, "does not reach n2"),
        (Small.lose, {"nodes": replace(NODES, is_autoscaled=True)}, "does not reach the autoscaled VMs"),
        (Small.lose, {"backup": "20200101T000000Z"}, "holds no backup of small"),
        (lambda small: next(small.spool.parent.glob("backups/*/*.gz")).write_text("x"), {}, "missing or damaged"),
        (lambda small: setattr(small.head, "place", replace(small.head.place, head_name="x")), {}, "of the head head"),
    ],
)
def test_a_restore_that_would_lose_something_changes_nothing(small, since, options, words):
    small.back_up()
    since(small)
    before = small.up, small.lacks() or small.state
    with pytest.raises(MusterError, match=words):
        small.restore(**options)
    assert (small.up, small.lacks() or small.state, unfinished_restore("small")) == (*before, "")


def test_a_job_that_starts_just_after_the_check_calls_the_restore_off(small):
    name = small.back_up()
    small.change(jobs=[RUNS, WAITS, NEWER])
    with pytest.raises(MusterError, match="job 3 was submitted"):
        head.begin(small.head, name, head.Request("", True, False), NODES)
    assert (small.up, small.state["paused"], unfinished_restore("small")) == (True, False, "")


def test_backups_are_private_expire_and_are_never_made_of_a_lost_head(small):
    names = [small.back_up(keep=2) for _each in range(3)]
    small.lose()
    with pytest.raises(MusterError, match="has no state"):
        small.back_up(keep=1)
    folder = Path(small.head.place.folder)
    assert sorted(path.name for path in folder.iterdir()) == names[1:]
    assert {path.stat().st_mode & 0o077 for path in folder.rglob("*")} == {0}


def test_a_backup_folder_within_the_spool_is_refused(small):
    small.head.place = replace(small.head.place, folder=str(small.spool / "backups"))
    with pytest.raises(MusterError, match="small_backup_folder lies in"):
        small.back_up()


@pytest.fixture(name="daemon")
def a_process():
    with subprocess.Popen(["sleep", "600"]) as process:
        yield process.pid
        process.kill()


def test_a_daemon_stands_still_only_under_a_timer_and_goes_on_after_a_copy_that_takes_too_long(daemon):
    at_the_timer = []
    programs = {"systemd-run": lambda *given: at_the_timer.extend(daemons.states_of(daemon)) or ""}
    machine = Machine(ScriptedRunner(**programs, systemctl=lambda *given: ""), InstantClock())
    machine.clock.polls = lambda *limits: iter(range(10**6))

    with pytest.raises(MusterError, match="went on during the copy"):  # noqa: SIM117
        with freezing.frozen(lambda: [daemon], machine):
            assert daemons.states_of(daemon) == {"T"}
            machine.clock.sleep(freezing.LONGEST_SECONDS)

    assert "T" not in {*at_the_timer, *daemons.states_of(daemon)}
    assert machine.runner.commands[0][-1] == f"kill -CONT {daemon}"
