import subprocess
import sys

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core import runner as runner_module
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Runner


def test_a_command_that_hangs_is_ended():
    with pytest.raises(MusterError, match="gave no answer within"):
        Runner(print).run(["sleep", "60"], timeout=0.05)


def test_changes_are_journalled_without_their_input_or_environment():
    journal = []
    runner = Runner(journal.append)
    runner.run(["true"])
    runner.run(["false"], changing=True, stdin="secret", environment={"TOKEN": "secret"})
    assert journal == ["ran false: exit status 1"]


def test_a_filter_in_the_callers_environment_cannot_hide_jobs(monkeypatch):
    monkeypatch.setenv("SQUEUE_USERS", "root")
    assert "SQUEUE_USERS" not in Runner(print).output(["env"])


def test_a_command_prints_times_in_the_callers_zone(monkeypatch):
    monkeypatch.setenv("TZ", "HST10")
    assert Runner(print).output(["date", "--date=@86400", "+%d %H:%M"]).strip() == "01 14:00"


def test_output_that_is_no_utf8_is_still_read():
    assert Runner(print).output([sys.executable, "-c", "import os; os.write(1, b'a\\xff')"]) == "a\ufffd"


def test_a_command_that_no_signal_ends_is_left_behind(monkeypatch):
    stuck = []

    def ignore(process):
        stuck.append(process)

    monkeypatch.setattr(subprocess.Popen, "kill", ignore)
    monkeypatch.setattr(runner_module, "_SECONDS_TO_DIE", 0.05)
    with pytest.raises(MusterError, match="gave no answer within"):
        Runner(print).run(["sleep", "20"], timeout=0.05)
    assert stuck[0].poll() is None
    stuck[0].terminate()
    stuck[0].wait()
