"""Runs on a lab's head: one call of the node lifecycle, which can be made to die around any changing command."""

import json
import os
import signal
import sys
from pathlib import Path

from module_utils._core.clock import Clock
from module_utils._core.runner import Runner
from module_utils._drivers.gridengine.client import GridEngine
from module_utils._drivers.hpcpack.connection import Connection
from module_utils._drivers.hpcpack.transport import Transport
from module_utils._drivers.pbs import installation as pbs_installation
from module_utils._drivers.pbs.client import Pbs
from module_utils._drivers.slurm.installation import Installation
from module_utils._engine.joining.admission import Admission
from module_utils._engine.joining.removals import FOLDER, Removals
from module_utils._engine.lifecycle import Wanted, converge
from module_utils._families.gridengine.nodes import GridEngineNodes
from module_utils._families.hpcpack.nodes import Asked, HpcPackNodes
from module_utils._families.pbs.nodes import PbsNodes
from module_utils._families.slurm.head import Head
from module_utils._families.slurm.nodes import SlurmNodes
from module_utils._families.slurm.plan import Terms


class MortalRunner(Runner):
    """Moments are counted from 0: before the first changing command, after it, before the second, and so on."""

    def __init__(self, fatal_moment):
        super().__init__(lambda line: None)
        self.moments_left = fatal_moment

    def run(self, command, **options):
        # The steps that every change of Slurm's configuration has are the sweep's.
        counted = {} if any("PartitionName=" in word or "muster-proof" in word for word in command) else options
        self.live_through(counted)
        reply = super().run(command, **options)
        self.live_through(counted)
        return reply

    def live_through(self, options):
        if options.get("changing") and self.moments_left is not None:
            self.moments_left -= 1
            if self.moments_left < 0:
                print(json.dumps({"died": True}), flush=True)
                # As in a power cut. A change's child would undo it at once.
                for child in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
                    os.kill(int(child), signal.SIGKILL)
                os._exit(0)


class MortalTransport(Transport):
    """Only changes on the head count as moments, and what is asked of a node lies between two of them."""

    def __init__(self, runner):
        pem, key = "/srv/hpcpack/server.pem", "Key-s3cret.~+/="
        super().__init__(Connection(("head",), key, pem, None, "/srv/hpcpack/ca.pem", validate_hostname=False), len)
        self.runner = runner

    def send(self, who, url, *body, **options):
        counted = {} if "headers" in options else options
        self.runner.live_through(counted)
        reply = super().send(who, url, *body, **options)
        self.runner.live_through(counted)
        return reply


def main(family, names, wanted, wait, fatal_moment=None, dry_run=False):
    runner = MortalRunner(fatal_moment)
    joining = (lambda name: {}, Admission(), Removals(Path(FOLDER, f"{family}.json")), wanted["state"])
    scheduler = {
        "slurm": lambda: SlurmNodes(Head(Installation(runner), Clock()), terms=Terms(skips_rehearsal=True)),
        "hpcpack": lambda: HpcPackNodes(MortalTransport(runner), lambda name: Asked(), wanted["state"], Clock()),
        "pbs": lambda: PbsNodes(Pbs(runner, pbs_installation.Installation.find()), *joining),
        "gridengine": lambda: GridEngineNodes(GridEngine(runner), *joining),
    }[family]()
    print(json.dumps(converge(scheduler, names, Wanted(**wanted), Clock(), wait=wait, dry_run=dry_run)))


main(**json.loads(sys.argv[1]))
