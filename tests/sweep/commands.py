"""The judge's own way to Slurm. It shares no code with the product."""

import re
import subprocess
import time


def run(*command, **options):
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60, check=False, **options
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", "no answer within 60 s")


def within(seconds, look, pause=0.3):
    """What `look` returns once that is true, or when the time is up."""
    deadline = time.monotonic() + seconds
    while not (seen := look()) and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.3, 2)
    return seen


def config():
    """By names in lower case. Empty if slurmctld does not answer."""
    printed = run("scontrol", "show", "config").stdout
    return {key.lower(): value.strip() for key, value in re.findall(r"(?m)^(\w+)(?:\[\d+\])? *=(.*)$", printed)}


def records(kind):
    """The nodes or the partitions, by their names."""
    found = {}
    for line in run("scontrol", "--all", "--future", "--oneliner", "show", kind).stdout.splitlines():
        if pairs := re.findall(r"(\w+)=(.*?)(?= +\w+=|$)", line.strip()):
            found[pairs[0][1]] = {key.lower(): value for key, value in pairs}
    return found
