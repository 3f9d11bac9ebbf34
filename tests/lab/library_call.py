"""Runs on a lab's head: one call of Slurm's library, which can be made to die after a command that it names."""

import json
import os
import signal
import sys
from pathlib import Path

from module_utils._core.clock import Clock
from module_utils._core.errors import MusterError, RefusedError
from module_utils._core.runner import Runner
from module_utils._drivers.slurm.installation import Installation
from module_utils._families.slurm import configure
from module_utils._families.slurm.care import doctor
from module_utils._families.slurm.head import Head
from module_utils._families.slurm.spec import Accounts

UNSAID = {"conf": None, "pmix": False, "timeout": 120, "qos": []}


class MortalRunner(Runner):
    """Unless it dies `alone`, the child that would undo the change dies too, as in a power cut."""

    def __init__(self, last_word, alone):
        super().__init__(lambda line: None)
        self.last_word, self.alone, self.pid = last_word, alone, os.getpid()

    def run(self, command, **options):
        reply = super().run(command, **options)
        if self.last_word in command and os.getpid() == self.pid:
            print(json.dumps({"died": True}), flush=True)
            for child in [] if self.alone else Path(f"/proc/self/task/{self.pid}/children").read_text().split():
                os.kill(int(child), signal.SIGKILL)
            os._exit(0)
        return reply


def call(step, options, dry_run=False, die_after=None, alone=False, accounts=None):
    head = Head(Installation(MortalRunner(die_after, alone)), Clock())
    if step == "accounts":
        return configure.apply_accounts(head, Accounts(**options), dry_run)
    if step == "doctor":
        return {"findings": doctor.compare_configuration(head, UNSAID, Accounts(**accounts) if accounts else None)}
    return configure.configure(head, {**UNSAID, **options}, dry_run)


try:
    print(json.dumps(call(**json.loads(sys.argv[1]))))
except RefusedError as refusal:
    print(json.dumps({"refused": str(refusal), **refusal.result}))
except MusterError as refusal:
    print(json.dumps({"refused": str(refusal)}))
