"""One call of the real transaction, in a process of its own, which can be killed at any of its steps."""

import importlib
import json
import os
import re
import signal
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

from module_utils._core.clock import Clock
from module_utils._core.errors import MusterError
from module_utils._core.runner import Runner
from module_utils._drivers.slurm.installation import Installation
from module_utils._families.slurm.configure import configure
from module_utils._families.slurm.head import Head

from .baseline import CONF_DIR
from .steps import Steps

_SECONDS = 600


def call(options, die_at=None, dies_alone=False):
    """Gives `outcome`, `words`, the `result`, and the `steps` that it took."""
    with tempfile.TemporaryFile("w+") as stream:
        if not (pid := os.fork()):
            try:
                # Standard output is the worker's line to the control node.
                os.dup2(2, 1)
                signal.alarm(_SECONDS)
                json.dump(_configure(options, die_at, dies_alone), stream, default=str)
                stream.flush()
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        stream.seek(0)
        said = stream.read()
    if not said:
        outcome = "killed" if die_at and status == -signal.SIGKILL else "crashed"
        words = f"no end within {_SECONDS} s" if status == -signal.SIGALRM else f"exit status {status}"
        return {"outcome": outcome, "words": words, "steps": []}
    reply = json.loads(said)
    for name in reply.pop("imported"):
        # So that the next call need not.
        importlib.import_module(name)
    return reply


def _configure(options, die_at, dies_alone):
    steps, had, pid = Steps(), set(sys.modules), os.getpid()

    def before(event, arguments):
        if os.getpid() == pid and (step := steps.see(event, arguments)) and step == die_at:
            for each in [*([] if dies_alone else _descendants(pid)), pid]:
                with suppress(OSError):
                    os.kill(each, signal.SIGKILL)

    sys.addaudithook(before)
    try:
        result = configure(Head(Installation(Runner(lambda line: None)), Clock()), options, False)
        failed = " ".join(result["failed_nodes"].values())
        words = failed or " ".join(result["warnings"])
        reply = {"outcome": "refused" if failed else "applied", "words": words, "result": result}
    except MusterError as error:
        wrote = any(re.match(rf"write {CONF_DIR}/\w+\.conf ", step) for step in steps.taken)
        reply = {"outcome": "rolled back" if wrote else "refused", "words": str(error)}
    except Exception:
        reply = {"outcome": "crashed", "words": traceback.format_exc()}
    imported = [name for name in sys.modules if name not in had and name.startswith("module_utils.")]
    return {**reply, "steps": steps.taken, "imported": imported}


def _descendants(pid):
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    tree = [pid]
    for parent in tree:
        tree += [child for child, its in parents.items() if its == parent]
    return tree[1:]
