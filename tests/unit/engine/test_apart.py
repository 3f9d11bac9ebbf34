"""A call that systemd runs, on a stand-in for systemd."""

from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine import apart
from ansible_collections.muster.hpc.plugins.module_utils._engine.calls import Request
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Machine
from stand_ins.machine import InstantClock, ScriptedRunner

REQUEST = Request("_families.slurm.care.upgrade:install", {})


class Host(InstantClock):
    """Its unit takes `takes` seconds, and leaves `answer`."""

    def __init__(self, takes, answer='{"result": 7}'):
        super().__init__(0)
        self.takes, self.answer, self.ends, self.folder, self.starts = takes, answer, 0, None, []
        programs = {"systemd-run": self.start, "systemctl": self.show, "journalctl": lambda *call: "error: no memory"}
        self.machine = Machine(ScriptedRunner(**programs), self)

    def start(self, arguments, environment):
        self.folder, self.ends = Path(arguments[-3]), self.now() + self.takes
        self.starts.append(self.now())
        return ""

    def show(self, arguments, environment):
        if self.now() < self.ends:
            return "ActiveState=active\nSubState=running\n"
        if self.folder and self.answer:
            (self.folder / "answer").write_text(self.answer)
        return "ActiveState=inactive\nSubState=dead\n"


@pytest.fixture(autouse=True)
def a_folder_of_the_tests(tmp_path, monkeypatch):
    monkeypatch.setattr(apart, "FOLDER", tmp_path / "apart")


def test_a_call_is_started_once_however_often_it_is_asked_for():
    host = Host(takes=100)
    assert apart.attend(host.machine, "a", REQUEST) is None
    assert [apart.attend(host.machine, "a", REQUEST).result for again in range(2)] == [7, 7]
    assert host.starts == [0]


def test_a_later_run_waits_for_the_call_of_a_killed_one_and_does_not_take_its_answer():
    host = Host(takes=100)
    apart.attend(host.machine, "killed", REQUEST)
    assert apart.attend(host.machine, "next", REQUEST) is None
    assert len(host.starts) == 2
    assert host.starts[1] >= 100


def test_a_call_that_dies_is_reported_in_its_own_words_and_not_started_again():
    host = Host(takes=1, answer=None)
    with pytest.raises(MusterError, match=r"ended with no answer\. It said: error: no memory"):
        apart.attend(host.machine, "a", REQUEST)
    assert host.starts == [0]


def test_the_wait_for_an_earlier_call_ends():
    host = Host(takes=10**6)
    apart.attend(host.machine, "killed", REQUEST)
    with pytest.raises(MusterError, match="on c01 still runs"):
        apart.await_earlier(host.machine.systemd, "c01")
