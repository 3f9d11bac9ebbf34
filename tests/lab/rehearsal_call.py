"""Runs on a lab's head: a rehearsal of today's files with edits, or a change with no list of dangerous settings."""

import json
import os
import re
import sys
import time
from dataclasses import asdict

from module_utils._core.clock import Clock
from module_utils._core.errors import RefusedError
from module_utils._core.runner import Runner
from module_utils._drivers.slurm.installation import Installation
from module_utils._families.slurm import configure, judging
from module_utils._families.slurm.head import Head
from module_utils._families.slurm.record import load_record
from module_utils._families.slurm.rehearsal import stage
from module_utils._families.slurm.rehearsal.rehearse import rehearse

HEAD = Head(Installation(Runner(lambda line: None)), Clock())


def edited(files, edits):
    """Each edit is a file's name, a pattern for its lines, and what replaces that."""
    files = dict(files)
    for name, pattern, text in edits:
        files[name], count = re.subn(pattern, text, files.get(name, ""), flags=re.MULTILINE)
        assert count, pattern
    return files


def rehearsal(edits=(), today=(), is_down=False, coming_qos=(), linger=0):
    """With `linger`, each shadow says what it has done with the queue, and stays for that many seconds."""
    schedule = stage.Stage.schedule

    def lingering(self, jobs):
        os.write(1, f"{json.dumps(self.loaded)}\n".encode())
        time.sleep(linger)
        schedule(self, jobs)

    if linger:
        stage.Stage.schedule = lingering
    home = HEAD.link.resolve()
    files = load_record(home).files
    before, after = (HEAD.configuration(edited(files, each)) for each in (today, edits))
    return asdict(rehearse(HEAD, before, after, home.parent, None if is_down else HEAD.slurm, coming_qos))


def change_without_the_list(**options):
    assert callable(judging.known_hazards)
    judging.known_hazards = lambda before, after: []
    try:
        return configure.configure(HEAD, {"conf": None, "pmix": False, "timeout": 120, "qos": [], **options}, True)
    except RefusedError as refusal:
        return {"refused": str(refusal), **refusal.result}


print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
