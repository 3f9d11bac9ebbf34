"""Admin case 13, on a stand-in: the lab's slurmdbd is never slow enough."""

import getpass

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import transaction
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.head import Head
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import load_record
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.request import merge
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.transaction import transact
from ansible_collections.muster.hpc.plugins.module_utils._host.network import short_hostname
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix

pytestmark = pytest.mark.usefixtures("shadow")


class Controller:
    """Its slurmctld exits if it is started before slurmdbd answers, as the real one does on its first start."""

    def __init__(self, folder, database_seconds):
        self.clock, self.state, self.folder = InstantClock(0), "inactive", folder
        self.database_seconds = database_seconds
        runner = ScriptedRunner(
            slurmctld=lambda *call: "slurm 24.11.5",
            sacctmgr=lambda *call: Reply(0) if self.database_is_up else Reply(1, stderr="Connection refused"),
            systemctl=self.systemctl,
            scontrol=lambda *call: "Slurmctld(primary) at head is UP\nHASH_VAL = Match\n",
            journalctl=lambda *call: "fatal: we need to have a TRES",
        )
        self.head = Head(Installation(runner, fake_prefix(folder, runner.programs)), self.clock, folder / "lock")

    @property
    def database_is_up(self):
        return self.clock.now() >= self.database_seconds

    def systemctl(self, arguments, environment):
        if arguments[0] == "start":
            self.state = "active" if self.database_is_up else "failed"
        return f"ActiveState={self.state}\nSubState=x\n"

    def build(self):
        conf = {"StateSaveLocation": f"{self.folder}/state", "SlurmUser": getpass.getuser(), "SlurmctldLogFile": None}
        asked = {
            "controllers": [{"name": "head", "hostname": short_hostname()}],
            "database_address": "db",
            "conf": conf,
        }
        return transact(
            self.head,
            lambda record: merge(record, asked, pmix=False, resolves=bool),
            state_folder=conf["StateSaveLocation"],
        )


def test_slurmctld_waits_for_a_slow_slurmdbd(tmp_path):
    controller = Controller(tmp_path, database_seconds=100)
    assert controller.build().edit.record == load_record(tmp_path / "state/muster")
    assert controller.state == "active"


def test_the_wait_ends_with_nothing_written(tmp_path):
    with pytest.raises(MusterError, match="slurmdbd at db gave no answer within 120 s: Connection refused"):
        Controller(tmp_path, database_seconds=9999).build()
    assert not (tmp_path / "etc/slurm.conf").exists()


@pytest.mark.parametrize(
    "text", ["statesavelocation = {}/theirs # old\r\n", "ClusterName=theirs\nStateSaveLocation={}/theirs"]
)
def test_a_cluster_that_something_else_built_is_left_alone(tmp_path, text):
    controller = Controller(tmp_path, database_seconds=0)
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/job_state").touch()
    (tmp_path / "etc/slurm.conf").write_text(text.format(tmp_path))
    with pytest.raises(MusterError, match="that Muster did not build"):
        controller.build()


def test_a_state_folder_that_is_not_mounted_is_never_taken_for_a_new_cluster(tmp_path):
    controller = Controller(tmp_path, database_seconds=0)
    controller.build()
    (tmp_path / "state").rename(tmp_path / "unmounted")
    with pytest.raises(MusterError, match="empty or not mounted"):
        controller.build()


def test_a_controller_with_no_saved_queue_is_not_started(tmp_path):
    controller = Controller(tmp_path, database_seconds=0)
    controller.build()
    controller.state = "inactive"
    with pytest.raises(MusterError, match=r"has no job_state.*playbook restore"):
        controller.build()
    assert controller.state == "inactive"


def test_a_first_build_that_was_killed_before_its_record_is_finished(tmp_path, monkeypatch):
    controller = Controller(tmp_path, database_seconds=0)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(transaction, "save_record", lambda home, record: 1 / 0)
        controller.build()
    (tmp_path / "state/job_state").touch()
    assert controller.build().changed
    (tmp_path / "state/muster/record.json").unlink()
    with pytest.raises(MusterError, match=r"record\.json is gone"):
        controller.build()
