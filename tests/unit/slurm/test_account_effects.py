"""A change of accounts, planned against a queue."""

from dataclasses import replace

import pytest
import yaml
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm import requests
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.commitments import Allocation
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.conffile import SlurmConf
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import Job
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import account_effects, accounting
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.account_tree import declared_tree

QUEUED = Job(7, "7", "relax", "ann", "lab", ("batch",), "PENDING", qos="normal", time_limit_seconds=7200)
RUNNING = replace(QUEUED, state="RUNNING", nodes=("c1",))
PARTITIONS = {"batch": {"MaxTime": "1-00:00:00", "DefaultTime": "NONE", "QoS": "N/A"}}


def lab(limits="", qos="[normal]"):
    return f"{{qos: {qos}, accounts: {{lab: {{users: [ann], {limits}}}}}}}"


class Cluster:
    """slurmctld and slurmdbd, with one job."""

    dependency = "(null)"

    def __init__(self, declared, job=QUEUED, command="sbatch job.sh", script="", minutes="120", **config):
        self.tree = declared_tree(yaml.safe_load(declared), "it")
        self.job, self.command, self.script, self.minutes = job, command, script, minutes
        self.settings = {"AccountingStorageEnforce": "safe", "PreemptMode": "OFF", "SLURM_VERSION": "24.11.5", **config}

    def accounting_rows(self, entity, fields, *conditions):
        associations = (
            {**values, "ID": "4" if user else "3", "Account": account, "User": user, "ParentName": "root"}
            for (account, user), values in self.tree.associations.items()
        )
        qos = ({**values, "Name": name} for name, values in self.tree.qos.items())
        rows = {"association": associations, "qos": qos, "cluster": [{}]}.get(entity, [])
        return [[row.get(key, "") for key in fields] for row in rows]

    def printed_within(self, seconds, memory_bytes, program, *arguments):
        separator = dict(each.partition("=")[::2] for each in arguments)["--delimiter"]
        row = {"JobIDRaw": "7", "TimelimitRaw": self.minutes, "SubmitLine": self.command}
        return "".join(row.get(key, "") + separator for key in requests.RECORDED_FIELDS)

    def jobs(self):
        return [self.job]

    def job_fields(self, fields):
        """With a second job, which waits for the first."""
        usual = {**dict.fromkeys(fields, "(null)"), "State": "PENDING"}
        first, second = ({**usual, "JobID": number, "JobArrayID": number} for number in "78")
        return [first, {**second, "Dependency": self.dependency}]

    def allocations(self):
        return {7: Allocation("4", 0, {"cpu": 4, "node": 1})}

    def usage(self):
        return {("account", "lab", ""): {"cpu": 5000}}

    def batch_script(self, job):
        return self.script

    def config(self):
        return self.settings

    def partition_settings(self):
        return PARTITIONS

    def partition_qos(self):
        return set()

    def reservations(self):
        return []

    def plan(self, declared, proposed="", **request):
        wanted = accounting.Request(declared_tree(yaml.safe_load(declared), "it"), **request)
        conf = SlurmConf.parse(proposed) if proposed else None
        return accounting.prepare(self, wanted, self.tree, "c", "safe", {"batch": {}}, conf)


def fates(planned):
    return [f"{job.label} {job.fate}: {job.reason}" for job in planned.jobs]


def test_a_limit_that_strands_a_job_is_refused_unless_that_is_allowed_and_names_the_job_either_way():
    refused, allowed = (Cluster(lab()).plan(lab("MaxTRES: cpu=2"), allow_stranding=each) for each in (False, True))
    assert fates(refused) == fates(allowed) == ["7 waits: MaxTRESPerJob=cpu=2 of the account lab"]
    assert "would strand job 7 (MaxTRESPerJob=cpu=2 of the account lab)" in refused.refusal
    assert not allowed.refusal


@pytest.mark.parametrize(
    ("cluster", "is_stranded"),
    [
        (Cluster(lab()), True),
        (Cluster(lab(), job=RUNNING), False),
        (Cluster(lab("MaxWall: '90'")), False),
        (Cluster(lab(), minutes="Partition_Limit"), False),
        (Cluster(lab(), job=replace(QUEUED, time_limit_seconds=86400), command="sbatch -t 1-0 job.sh"), True),
        (Cluster(lab("MaxWall: '120'")), False),
        (Cluster(lab("MaxWall: '120'"), command="sbatch --wrap true"), False),
        (Cluster(lab("MaxWall: '120'"), command="sbatch --time=120 job.sh"), True),
        (Cluster(lab("MaxWall: '120'"), script="#!/bin/sh\n#SBATCH\t-t 2:00:00\n"), True),
    ],
)
def test_a_lower_max_wall_spares_a_job_that_runs_or_is_stuck_already_or_gave_no_time(cluster, is_stranded):
    assert bool(cluster.plan(lab("MaxWall: '60'")).refusal) == is_stranded


@pytest.mark.parametrize(("half_life", "is_stranded"), [("7-00:00:00", False), ("00:00:00", True)])
def test_a_budget_that_is_used_up_strands_a_job_only_where_usage_never_decays(half_life, is_stranded):
    cluster = Cluster(lab(), PriorityDecayHalfLife=half_life)
    assert bool(cluster.plan(lab("GrpTRESMins: cpu=4000")).jobs) == is_stranded


def test_limits_that_are_there_already_strand_a_job_once_they_are_enforced():
    cluster = Cluster(lab("GrpJobs: 0"), AccountingStorageEnforce="none")
    planned = cluster.plan(lab("GrpJobs: 0"), proposed="AccountingStorageEnforce=safe")
    assert fates(planned) == ["7 waits: GrpJobs=0 of the account lab"]


def test_pruning_that_may_strand_leaves_what_slurm_would_not_remove_for_its_jobs():
    cluster = Cluster(lab(qos="[normal, long, idle]"), job=replace(QUEUED, qos="long"))
    refused, allowed = (cluster.plan("accounts: [new]", prune=True, allow_stranding=each) for each in (False, True))
    assert "pruning the QOS long would strand job 7" in refused.refusal
    assert (fates(refused), fates(allowed)) == (["7 waits: the QOS long is pruned"], [])
    assert (allowed.refusal, allowed.batches[-1]) == ("", ["delete qos where name=idle"])
    assert "a later run prunes ann in lab, lab, the QOS long." in allowed.warnings[0]


def test_a_new_preempt_names_the_running_jobs_that_it_exposes_and_is_not_refused():
    declared = lab(qos="{normal: , urgent: {Preempt: normal}}")
    cluster = Cluster(lab(), job=RUNNING)
    planned = cluster.plan(declared, proposed="PreemptType=preempt/qos\nPreemptMode=REQUEUE")
    assert (fates(planned), planned.refusal) == (["7 exposed: REQUEUE by the QOS urgent"], "")
    assert cluster.plan(declared).jobs == []


@pytest.mark.parametrize(
    ("setting", "version", "reason"),
    [
        ("QOS=tight", "24.11.5", "MaxWall=00:05:00 of the QOS tight"),
        ("AllowQos=tight", "24.11.5", "its partition does not take the QOS normal"),
        ("DenyQos=normal", "24.11.5", "its partition does not take the QOS normal"),
        ("AllowQos=normal DenyQos=normal", "24.11.5", ""),
        ("DenyAccounts=lab", "24.11.5", "its partition does not take the account lab"),
        ("AllowAccounts=root", "24.11.5", ""),
        ("AllowAccounts=root", "22.05.8", "its partition does not take the account lab"),
        ("AllowAccounts=ALL", "22.05.8", ""),
    ],
)
def test_a_partitions_qos_and_accounts_are_judged_without_a_shadow(setting, version, reason):
    cluster = Cluster(lab(qos="{normal: , tight: {MaxWall: '5'}}"), SLURM_VERSION=version)
    proposed = SlurmConf.parse(f"AccountingStorageEnforce=safe\nPartitionName=batch {setting}")
    assert "".join(job.reason for job in account_effects.stranded_by_settings(cluster, [QUEUED], proposed)) == reason


def test_a_job_that_waits_for_a_stranded_one_is_stranded_too():
    cluster = Cluster(lab())
    cluster.dependency = "afterok:7(unfulfilled)"
    assert [job.label for job in cluster.plan(lab("MaxTRESPerJob: cpu=2")).jobs] == ["7", "8"]
