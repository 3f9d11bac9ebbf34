"""What an admin and a user type to each scheduler, for the tests that all of them share."""

import json
import shlex

from .cluster import eventually
from .hosts import CHECKOUT
from .podman import podman

JOB = "touch /tmp/{0}.started; until [ -e /tmp/{0}.finish ]; do sleep 0.3; done; touch /tmp/{0}.done"


class Scheduler:
    family, nodes, submit, drain_by_hand, shown_when_usable = "", ("n1", "n2"), "", "", ""
    lists_queued_jobs, after = True, ""

    def __init__(self, cluster):
        self.cluster, self.jobs = cluster, 0
        head = cluster.lab.container("head")
        podman("cp", str(CHECKOUT / "plugins/module_utils"), f"{head}:/opt/")
        podman("cp", str(CHECKOUT / "tests/lab/lifecycle_call.py"), f"{head}:/opt/")

    def ensure(self, state, *names, wait=180, fatal_moment=None, dry_run=False, **wanted):
        call = {"family": self.family, "names": names, "wanted": {"state": state, **wanted}, "wait": wait}
        call |= {"fatal_moment": fatal_moment, "dry_run": dry_run}
        return json.loads(self.cluster.root("head", f"python3 /opt/lifecycle_call.py {shlex.quote(json.dumps(call))}"))

    def shorten_intervals(self):
        """Makes a built scheduler notice changes sooner, where its defaults would keep the tests waiting."""

    def queue_job(self, node, after=None):
        self.jobs += 1
        self.cluster.put(node, f"/tmp/job{self.jobs}.sh", "#!/bin/sh\n" + JOB.format(f"job{self.jobs}"), "755")
        command = self.submit.format(node=node, script=f"/tmp/job{self.jobs}.sh")
        self.cluster.user(
            command.replace("qsub", f"qsub {self.after.format(after)}") if after else command, name="head"
        )
        return f"/tmp/job{self.jobs}"

    def start_job(self, node):
        job = self.queue_job(node)
        eventually(lambda: self.cluster.host(node).file(f"{job}.started").exists)
        return job

    def finish_job(self, node, job):
        self.cluster.root(node, f"touch {job}.finish")
        eventually(lambda: self.cluster.host(node).file(f"{job}.done").exists)

    def is_usable(self, node):
        """Whether the scheduler's own commands show the node as open to jobs."""
        return self.cluster.root("head", f"{self.shown_when_usable.format(node=node)}; true") != ""


class Slurm(Scheduler):
    family, nodes = "slurm", ("c01", "c02")
    submit = "sbatch --mem=50 --output=/dev/null -w {node} --wrap {script}"
    drain_by_hand = "scontrol update NodeName={node} State=DRAIN Reason=theirs"
    shown_when_usable = "sinfo --noheader --nodes={node} --format=%T | grep -xE 'idle|mixed'"


class Pbs(Scheduler):
    family, after = "pbs", "-W depend=afterok:{}.head"
    submit = "/opt/pbs/bin/qsub -l select=1:ncpus=1:host={node} -- {script}"
    drain_by_hand = "/opt/pbs/bin/pbsnodes -o -C theirs {node}"
    shown_when_usable = "/opt/pbs/bin/qmgr -c 'list node {node} state' | grep -E '= (free|job-busy)$'"

    def queue(self):
        """Each job's state, by its number."""
        jobs = json.loads(self.cluster.root("head", "/opt/pbs/bin/qstat -f -t -F json")).get("Jobs", {})
        states = {"R": "running", "E": "running", "H": "held"}
        return {int(name.partition(".")[0]): states.get(job["job_state"], "queued") for name, job in jobs.items()}

    def release(self, number):
        self.cluster.user(f"/opt/pbs/bin/qrls {number}.head", name="head")

    def lose_head(self):
        lose = "rm -r /var/spool/pbs /var/lib/muster/pbs*"
        self.cluster.root("head", f"systemctl kill --signal=KILL pbs; systemctl stop pbs; {lose}")


class GridEngine(Scheduler):
    family, after = "gridengine", "-hold_jid {}"
    submit = "qsub -b y -o /dev/null -j y -l h={node} {script}"
    drain_by_hand = "qmod -d '*@{node}'"
    shown_when_usable = "qstat -f | awk '$1 == \"all.q@{node}\" && NF == 5 && $3 !~ /\\/0$/'"

    def queue(self):
        rows = map(str.split, self.cluster.root("head", "qstat -u '*' | tail -n +3").splitlines())
        return {int(row[0]): {"qw": "queued", "hqw": "held"}.get(row[4], "running") for row in rows}

    def release(self, number):
        self.cluster.user(f"qrls {number}", name="head")

    def lose_head(self):
        purge = "DEBIAN_FRONTEND=noninteractive apt-get purge --yes 'gridengine-*'"
        files = "/var/spool/gridengine /var/lib/gridengine /var/lib/muster/gridengine* /etc/systemd/system/gridengine-*"
        self.cluster.root(
            "head", f"systemctl kill --signal=KILL gridengine-master; {purge}; rm -rf {files}; systemctl daemon-reload"
        )

    def shorten_intervals(self):
        """A host that joins again counts as silent until its next load report, by default for up to 40 s."""
        self.cluster.root(
            "head",
            """set -e; cd /tmp
            qconf -sconf | sed '1d; s/^load_report_time.*/load_report_time 0:0:3/' > global; qconf -Mconf global
            qconf -ssconf | sed 's/^schedule_interval.*/schedule_interval 0:0:3/' > sconf; qconf -Msconf sconf""",
        )


class HpcPack(Scheduler):
    family, lists_queued_jobs = "hpcpack", False
    # Each takes a path and JSON.
    call = (
        'python3 -W ignore -c "import requests, sys; '
        "print(requests.post('https://head/' + sys.argv[1], sys.argv[2], cert='/tmp/pem', verify=False).text)\" "
    )
    submit = call + """stand-in/api '{{"node": "{node}", "command": "{script}"}}'"""
    drain_by_hand = call + """HpcManager/api/nodes/takeOffline '["{node}"]'"""
    shown_when_usable = call + """HpcManager/api/nodes/status/getExact '{{"nodeNames": ["{node}"]}}' | grep Online"""

    def __init__(self, cluster):
        super().__init__(cluster)
        cluster.root("head", "install --mode=644 /srv/hpcpack/server.pem /tmp/pem")

    def ensure(self, state, *names, **options):
        # As the playbook resume does.
        if state == "online":
            for name in set(names) & set(self.nodes):
                self.cluster.root(name, "! rm /var/lib/muster/hpcpack-removed || systemctl enable --now hpcagent")
        return super().ensure(state, *names, **options)


BY_SCENARIO = {"hpcpack": HpcPack, "slurm": Slurm, "slurm_debian12": Slurm, "pbs": Pbs, "gridengine": GridEngine}
