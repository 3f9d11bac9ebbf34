"""Moving a maintenance window, and one that overruns."""

from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.windows import Window, Windows, window_in
from ansible_collections.muster.hpc.plugins.module_utils._families.maintenance import windows
from ansible_collections.muster.hpc.plugins.module_utils._families.maintenance.windows import Wish
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix

NOW = 1_800_000_000
BEGUN = Window("w", NOW - 600, NOW - 60, ["c1", "c2"])


def wished(wish, earlier=BEGUN):
    return windows._wished(wish, earlier, ["c1", "c2"], NOW)  # pylint: disable=protected-access


@given(st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just(" ")).map(str.strip) | st.just("Nodes=x"))
def test_a_window_is_read_whatever_its_message_and_another_reservation_is_none(message):
    line = "ReservationName=w StartTime=5 EndTime=9 Nodes=c[1-2]"
    assert window_in(f"{line} Comment=muster window until 7: {message}") == Window("w", 5, 7, ["c1", "c2"], message)
    assert window_in(f"{line} Comment=course") is None


@pytest.mark.parametrize(("start", "given_as"), [(NOW + 600, f"uts{NOW + 600}"), (NOW - 50, "now")])
def test_a_window_begins_on_its_second_however_late_slurm_is_told(tmp_path, start, given_as):
    runner = ScriptedRunner(scontrol=lambda arguments, environment: "")
    slurm = Windows(Installation(runner, fake_prefix(tmp_path, ["scontrol"]), None))
    slurm.reserve(Window("w", start, start + 60, ["c1"]), NOW + 0.6, None)
    assert f"StartTime={given_as}" in runner.commands[-1]


def test_a_window_that_has_begun_can_be_made_longer():
    assert wished(Wish("w", "now", 3600)) == Window("w", NOW - 600, NOW + 3000, ["c1", "c2"])


@pytest.mark.parametrize(
    ("wish", "earlier", "words"),
    [
        (Wish("w", "2099-01-01T08:00"), BEGUN, "has begun"),
        (Wish("w", nodes=["c1"]), BEGUN, "c2 would leave a window that has begun"),
        (Wish("w", "2001-01-01T08:00", 60), None, "the controller's clock has"),
        (Wish("w", "tomorrow", 60), None, "Give now, or a time"),
        (Wish("w", "now"), None, "needs its times"),
    ],
)
def test_no_move_opens_a_node_untried_and_a_slip_is_refused(wish, earlier, words):
    with pytest.raises(MusterError, match=words):
        wished(wish, earlier)


def test_doctor_names_only_a_window_that_has_overrun(monkeypatch):
    monkeypatch.setattr(windows, "windows_of", lambda head: [BEGUN, Window("later", NOW, NOW + 60, ["c3"])])
    (finding,) = windows.overruns(SimpleNamespace(clock=InstantClock(NOW)))
    assert "keeps c[1-2] shut" in finding
