"""`muster why` for the last of 1,000 and of 10,000 queued jobs, beside a squeue of them all."""

import contextlib
import io
import json
import tempfile
from pathlib import Path

from lab.cluster import Cluster
from lab.hosts import Lab

ON_THE_HEAD = """
import json, re, statistics, subprocess, sys, time

def said(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout

def timed(*command):
    started = time.monotonic()
    said(*command)
    return time.monotonic() - started

def requests():
    counts = re.findall(r"(?m)^\\s+researcher .* count:(\\d+)", said("sdiag"))
    return sum(map(int, counts))

def as_user(*command):
    return "setpriv", "--reuid=researcher", "--regid=researcher", "--clear-groups", *command

submit = "sbatch --parsable --mem=50 --chdir=/tmp --output=/dev/null --wrap 'sleep 9000'"
said(*as_user("sh", "-ec", f"for each in $(seq {sys.argv[1]}); do {submit}; done"))
why = as_user("muster", "why", said(*as_user("sh", "-c", f"{submit} --nice=50")).strip())
time.sleep(5)
before = requests()
assert "jobs are ahead of it" in said(*why), said(*why)
made = requests() - before
pairs = [(timed(*as_user("squeue")), timed(*why)) for each in range(9)]
print(json.dumps([*map(statistics.median, zip(*pairs)), made]))
"""


def main():
    lab = Lab("bench")
    try:
        with tempfile.TemporaryDirectory() as folder:
            lab.add("trixie", {"head": {"groups": ["slurm_controller", "slurm_compute"], "preinstalled": "head-node"}})
            cluster = Cluster(lab, Path(folder))
            with contextlib.redirect_stdout(io.StringIO()):
                cluster.site(variables={"slurm_conf": {"MaxJobCount": 20000}}).succeeded()
            cluster.put("head", "/opt/bench.py", ON_THE_HEAD)
            for jobs, more in ((1000, 1000), (10000, 9000)):
                squeue, why, requests = json.loads(cluster.root("head", f"python3 /opt/bench.py {more}"))
                print(f"{jobs} jobs: {why:.2f} s, which is {why / squeue:.1f} times a squeue, in {requests} requests")
    finally:
        lab.destroy()


main()
