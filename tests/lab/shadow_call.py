"""Runs on a lab's host: the trial of a new Slurm, or a shadow slurmctld."""

import json
import sys
import time
from dataclasses import asdict
from pathlib import Path

from module_utils._core.clock import Clock
from module_utils._core.runner import Runner
from module_utils._drivers.slurm.installation import Installation
from module_utils._families.slurm import package_moves
from module_utils._families.slurm.care.upgrade_trial_host import try_new
from module_utils._families.slurm.head import Head
from module_utils._families.slurm.host import SlurmHost
from module_utils._families.slurm.shadow.daemons import shadow
from module_utils._families.slurm.shadow.files import Files
from module_utils._families.slurm.shadow.state import State

HEAD = Head(Installation(Runner(lambda line: None)), Clock())


def trial(name, parts, to):
    member = SlurmHost(name=name, parts=parts, node_name=name if "compute" in parts else "")
    return asdict(try_new(HEAD, member, package_moves.plan(HEAD.installation.runner, member, to)))


def ask(commands, proposed=None, stay=0):
    """Each command is a user, a client of Slurm's and its arguments."""
    with shadow(HEAD, Files(Path("/etc/slurm"), proposed or {})) as copy:
        fault = copy.start_slurmctld(State.read(Path("/var/spool/slurmctld"))).fault
        replies = [] if fault else [copy.run(*command, user=user) for user, *command in commands]
        time.sleep(stay)
        return {"fault": fault, "said": [each.stdout.strip() + each.stderr for each in replies], "log": copy.log()}


print(json.dumps({"trial": trial, "ask": ask}[sys.argv[1]](**json.loads(sys.argv[2]))))
