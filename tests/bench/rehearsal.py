"""A rehearsal on a large queue, beside a bare start of slurmctld on the same state and a rehearsal a tenth the size.

With the names of a lab and of its built controller as arguments, it makes no lab. That controller's own daemons and
files are left as they are.
"""

import json
import sys
import tempfile
from pathlib import Path

from lab.cluster import Cluster
from lab.hosts import CHECKOUT, Lab
from lab.podman import podman

SIZES = ((100, 1000), (1000, 10000))
MOST_AGAINST_BARE, MOST_AGAINST_TENTH = 5, 12
FOLDER = "/opt/bench-rehearsal"


def measure(container):
    podman("exec", container, "sh", "-c", f"rm -rf {FOLDER} && mkdir {FOLDER}")
    try:
        for source in ("plugins/module_utils", "tests/lab/large_queue.py"):
            podman("cp", str(CHECKOUT / source), f"{container}:{FOLDER}/")
        script = ("exec", container, "python3", f"{FOLDER}/large_queue.py")
        return [json.loads(podman(*script, str(nodes), str(jobs))) for nodes, jobs in SIZES]
    finally:
        podman("exec", container, "rm", "-rf", FOLDER)


def in_a_new_lab():
    lab = Lab("bench")
    try:
        with tempfile.TemporaryDirectory() as folder:
            lab.add("trixie", {"head": {"groups": ["slurm_controller", "slurm_compute"], "preinstalled": "head"}})
            Cluster(lab, Path(folder)).site().succeeded()
            return measure(lab.container("head"))
    finally:
        lab.destroy()


def main():
    tenth, whole = measure(Lab(sys.argv[1]).container(sys.argv[2])) if sys.argv[1:] else in_a_new_lab()
    print(f"{'nodes':>6} {'jobs':>7} {'stranded':>9} {'bare start, s':>14} {'rehearsal, s':>13} {'ratio':>6}")
    for (nodes, jobs), each in zip(SIZES, (tenth, whole)):
        bare, rehearsal = each["bare"], each["rehearsal"]
        print(f"{nodes:>6} {jobs:>7} {each['stranded']:>9} {bare:>14.2f} {rehearsal:>13.2f} {rehearsal / bare:>6.1f}")
    against_bare, against_tenth = (whole["rehearsal"] / each for each in (whole["bare"], tenth["rehearsal"]))
    for name, ratio, most in (
        ("a bare start", against_bare, MOST_AGAINST_BARE),
        ("a tenth the size", against_tenth, MOST_AGAINST_TENTH),
    ):
        print(f"Against {name}: {ratio:.1f}. The goal of at most {most} is {'met' if ratio <= most else 'MISSED'}.")


main()
