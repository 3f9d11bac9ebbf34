"""A head whose commands are functions, with the nodes c1 and c2 and whatever jobs a test queues."""

import getpass
import re

from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import JOB_FIELDS
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.configure import configure
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.head import Head
from ansible_collections.muster.hpc.plugins.module_utils._host.network import short_hostname

from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix

NODE = {"resolve": False, "conf": {"CPUs": 2}}


class Controller:
    def __init__(self, folder):
        self.folder, self.state, self.jobs, self.conf_file = folder, "inactive", [], folder / "etc/slurm.conf"
        self.runner = ScriptedRunner(
            slurmctld=lambda *call: "slurm 24.11.5",
            systemctl=self._systemctl,
            scontrol=self._scontrol,
            squeue=self._squeue,
            journalctl=lambda *call: "",
        )
        installation = Installation(self.runner, fake_prefix(folder, self.runner.programs))
        self.head = Head(installation, InstantClock(), folder / "lock")
        self.conf = {"StateSaveLocation": f"{folder}/state", "SlurmUser": getpass.getuser(), "SlurmctldLogFile": None}
        self.controllers = [{"name": "head", "hostname": short_hostname()}]

    def build(self, **options):
        result = self.configure(controllers=self.controllers, conf=self.conf, nodes={"c[1-2]": NODE}, **options)
        (self.folder / "state/job_state").touch()
        return result

    def configure(self, dry_run=False, **options):
        return configure(self.head, {"conf": None, "pmix": False, "timeout": 120, "qos": [], **options}, dry_run)

    def submit(self, number, nodes="", **shown):
        state = {"State": "RUNNING", "NodeList": nodes} if nodes else {"State": "PENDING"}
        job = {"JobID": number, "JobArrayID": number, "UserName": "alice", "Name": "relax", "Partition": "batch"}
        self.jobs.append({**job, "BatchFlag": 1, **state, **shown})

    def _systemctl(self, arguments, environment):
        self.state = {"start": "active", "stop": "inactive"}.get(arguments[0], self.state)
        return f"ActiveState={self.state}\nSubState=x\n"

    def _scontrol(self, arguments, environment):
        if arguments[-1] == "partitions":
            names = re.findall(r"(?m)^PartitionName=(\S+)", self.conf_file.read_text())
            return "".join(f"PartitionName={name} State=UP Nodes=c[1-2]\n" for name in names)
        if arguments[-1] in ("nodes", "reservations"):
            return ""
        return "Slurmctld(primary) at head is UP\nHASH_VAL = Match\n"

    def _squeue(self, arguments, environment):
        asked = re.match(r"--Format=JobID:(\|\w+\|),JobArrayID", arguments[-1])
        jobs = self.jobs if asked else []
        return "".join(f"{job.get(name, '')}{asked[1]}" for job in jobs for name in JOB_FIELDS)
