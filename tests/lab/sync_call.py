"""Runs on the head: one sync of the directory, with its seconds, its calls of sacctmgr and the files that it wrote."""

import json
import subprocess
import time
from pathlib import Path

CALLS = Path("/run/sacctmgr-calls")


def files():
    folders = ("/etc/muster", "/var/lib/muster", "/var/spool/slurmctld/muster")
    return {(str(path), path.stat().st_mtime_ns) for each in folders for path in Path(each).rglob("*.json")}


def main():
    CALLS.write_text("", encoding="utf-8")
    before, started = files(), time.monotonic()
    done = subprocess.run(["muster", "directory", "sync"], capture_output=True, text=True, check=True)
    seconds, calls = time.monotonic() - started, len(CALLS.read_text(encoding="utf-8"))
    print(json.dumps([seconds, calls, len(done.stdout.splitlines()) + len(files() - before)]))


main()
