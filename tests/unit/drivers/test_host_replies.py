"""What real systemd and dpkg answered on a lab's head. lab/record_replies.py sets the scene, and records them."""

from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.clock import Clock
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply, Runner
from ansible_collections.muster.hpc.plugins.module_utils._host.packages import Distribution
from ansible_collections.muster.hpc.plugins.module_utils._host.systemd import Systemd, Unit

REPLIES = Path(__file__).with_name("replies")
PACKAGES = ["slurmctld", "python3", "nosuch"]


class Replay(Runner):
    """Answers any command with one recorded reply."""

    def __init__(self, path, status=0):
        super().__init__(print)
        self.reply = Reply(status, path.read_text())

    def run(self, command, **options):
        return self.reply


@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_systemctl_shows_a_running_a_stopped_a_masked_and_an_unknown_unit(suite):
    systemd = Systemd(Replay(REPLIES / f"debian-{suite}/units.txt"), Clock())

    running, stopped, masked, unknown = systemd.units(["munge", "slurmrestd", "getty.target", "nosuch"]).values()

    assert (running.active, running.enabled, running.failing, running.busy) == (True, True, False, False)
    assert running.pid > 1
    assert stopped.started > running.started > 1_700_000_000
    assert (stopped.active, stopped.enabled, stopped.failing, stopped.pid) == (False, True, True, 0)
    assert masked == Unit(failing=True, masked=True)
    assert unknown == Unit(failing=True)


@pytest.mark.parametrize(("suite", "major", "slurm"), [("bookworm", 12, "22.05."), ("trixie", 13, "24.11.")])
def test_dpkg_lists_the_installed_and_the_held_packages_though_one_name_is_unknown(suite, major, slurm):
    folder = REPLIES / f"debian-{suite}"
    debian = Distribution.described_by((folder / "os-release.txt").read_text())
    assert debian == Distribution("debian", major, "apt")

    installed = debian.installed(Replay(folder / "installed.txt", status=1), PACKAGES)

    assert installed.keys() == {"slurmctld", "python3"}
    assert installed["slurmctld"].startswith(slurm)
    assert debian.held(Replay(folder / "held.txt", status=1), PACKAGES) == {"slurmctld"}
