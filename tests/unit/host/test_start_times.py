"""When a unit started, as systemctl says it before and after systemd 251."""

import time

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._host.systemd import Systemd
from hypothesis import given, settings
from hypothesis import strategies as st
from stand_ins.machine import InstantClock, ScriptedRunner

BOOT = 1_800_000_000


class Host(InstantClock):
    """In Tokyo, and up for a day. Its clock was moved by `step` after the unit started."""

    def __init__(self, microseconds, *, old=True, step=0):
        super().__init__(BOOT + 86400 + step)
        self.microseconds, self.old = microseconds, old

    def monotonic(self):
        return 86400

    def systemctl(self, arguments, environment):
        second, fraction = divmod(self.microseconds, 10**6)
        zone, ahead = ("UTC", 0) if not self.old or environment.get("TZ", "").startswith("UTC") else ("JST", 9 * 3600)
        entered = time.strftime("%a %Y-%m-%d %H:%M:%S", time.gmtime(BOOT + second + ahead))
        known = {
            "ActiveState": "active",
            "SubState": "running",
            "ActiveEnterTimestamp": f"{entered} {zone}" if self.old else f"{entered}.{fraction:06} {zone}",
            "ActiveEnterTimestampMonotonic": self.microseconds,
        }
        (asked,) = [each.partition("=")[2].split(",") for each in arguments if each.startswith("--property=")]
        return "".join(f"{name}={known[name]}\n" for name in asked if name in known)

    @property
    def started(self):
        return Systemd(ScriptedRunner(systemctl=self.systemctl), self).unit("munge").started


@settings(derandomize=True, max_examples=50)
@given(st.integers(1, 86400 * 10**6), st.booleans())
def test_the_start_is_known_to_the_microsecond_with_any_systemctl(microseconds, old):
    assert Host(microseconds, old=old).started == pytest.approx(BOOT + microseconds / 1e6, abs=1e-6)


@pytest.mark.parametrize("step", [-3600, -2, 2, 3600])
def test_setting_the_clock_makes_a_daemon_neither_older_than_its_files_nor_newer_than_a_later_edit(step):
    written, edited = BOOT + 100.4, BOOT + 101.6
    assert written <= Host(100_500_000, step=step).started < edited


def test_a_systemctl_that_fails_is_reported_in_its_words():
    runner = ScriptedRunner(systemctl=lambda *asked: Reply(1, "", "Failed to connect to bus"))
    with pytest.raises(MusterError, match="Failed to connect to bus"):
        Systemd(runner, InstantClock()).unit("munge")
