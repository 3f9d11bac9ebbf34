"""How the transaction raises Slurm's timeouts, and when it puts them back."""

import getpass
from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import timeouts
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care import waiting_jobs
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.head import Head
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import load_record
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.request import Edit, merge
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.transaction import raise_timeouts, transact
from ansible_collections.muster.hpc.plugins.module_utils._host.network import short_hostname
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix

pytestmark = pytest.mark.usefixtures("shadow")
BOTH = {timeouts.SLURMD, timeouts.MESSAGE}


class Controller:
    def __init__(self, folder):
        self.folder, self.state, self.node = folder, "inactive", ""
        runner = ScriptedRunner(
            slurmctld=lambda *call: "slurm 24.11.5",
            systemctl=self.systemctl,
            scontrol=self.scontrol,
            squeue=lambda *call: "",
        )
        self.head = Head(Installation(runner, fake_prefix(folder, runner.programs)), InstantClock(), folder / "lock")
        conf = {"StateSaveLocation": f"{folder}/state", "SlurmUser": getpass.getuser(), "SlurmctldLogFile": None}
        asked = {"controllers": [{"name": "head", "hostname": short_hostname()}], "conf": {**conf, "SlurmdTimeout": 30}}
        transact(
            self.head, lambda record: merge(record, asked, pmix=False, resolves=bool), state_folder=f"{folder}/state"
        )

    def systemctl(self, arguments, environment):
        self.state = "active" if arguments[0] == "start" else self.state
        return f"ActiveState={self.state}\nSubState=x\n"

    def scontrol(self, arguments, environment):
        return self.node if arguments[-1] == "nodes" else "Slurmctld(primary) at head is UP\nHASH_VAL = Match\n"

    @property
    def raised(self):
        files = load_record(self.folder / "state/muster").files
        assert (self.folder / "etc/slurm.conf").read_text() == files["slurm.conf"]
        return timeouts.raised_in(files)


@pytest.mark.parametrize("put_back", [lambda head: raise_timeouts(head, []), lambda head: transact(head, Edit)])
def test_upgrade_and_site_put_the_timeouts_back_once_no_job_lacks_its_slurmd(tmp_path, put_back):
    controller = Controller(tmp_path)
    before = (tmp_path / "etc/slurm.conf").read_text()
    raise_timeouts(controller.head, BOTH)
    assert controller.raised == BOTH

    controller.node = "NodeName=c01\n CPUAlloc=1\n State=MIXED+DRAIN+DYNAMIC_NORM\n Reason=muster: upgrade\n"
    assert "the jobs on c01 would end" in "".join(put_back(controller.head).edit.warnings)
    assert controller.raised == {timeouts.SLURMD}

    controller.node = controller.node.replace("CPUAlloc=1", "CPUAlloc=0")
    put_back(controller.head)
    assert (tmp_path / "etc/slurm.conf").read_text() == before


@pytest.mark.parametrize(("answers_after", "waited"), [(0, 0), (5, 5), (10_000, 60)])
def test_slurmd_timeout_is_put_back_only_after_a_resumed_node_has_had_time_to_answer(
    tmp_path, monkeypatch, answers_after, waited
):
    controller = Controller(tmp_path)
    raise_timeouts(controller.head, BOTH)
    clock, asked = controller.head.clock, []
    began = clock.now()

    def nodes(slurm):
        return [SimpleNamespace(allocated_cpus=1, responding=clock.now() - began >= answers_after)]

    def put_back(head, keys):
        asked.append(clock.now() - began)
        return SimpleNamespace(edit=Edit(load_record(tmp_path / "state/muster")))

    monkeypatch.setattr(type(controller.head.slurm), "nodes", nodes)
    monkeypatch.setattr(waiting_jobs, "built_cluster", lambda head: (None, load_record(tmp_path / "state/muster")))
    monkeypatch.setattr(waiting_jobs, "raise_timeouts", put_back)
    waiting_jobs.set_timeouts(controller.head, [])
    assert asked == [pytest.approx(waited, abs=1)]
