"""What is declared takes effect, and shuts nobody out. The scenario slurm_options has real daemons."""

from types import SimpleNamespace

import pytest
import yaml
from ansible_collections.muster.hpc.plugins.module_utils._core.codec import encode
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm import limits
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.conffile import SlurmConf
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import Job
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import shutting_out
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.account_needs import (
    as_meant,
    needs_of,
    void_declarations,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.account_tree import Tree, declared_tree
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.configure import with_enforcement_held
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.defaults import Abilities
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import Record
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.render import render
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.request import merge
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.settings import Settings

PARTITIONS = {"batch": {"maxtime": "2-00:00:00"}}
SAMPLE_VALUES = {limits.COUNT: 5, limits.WALL: "1:00:00", limits.RESOURCES: {"gres/gpu": 2}}


def tree(text):
    return declared_tree(yaml.safe_load(text), "slurm_accounts")


def record_of(wanted, **asked):
    asked = {"controllers": [{"name": "head", "hostname": "head"}], "database_address": "db", **asked}
    return merge(Record(), {**asked, "needs": encode(needs_of(wanted))}, pmix=False, resolves=bool).record


def conf_of(record, release=(24, 11)):
    return SlurmConf.parse(render(record, Abilities(release))["slurm.conf"])


def void(wanted, **asked):
    conf = conf_of(record_of(wanted, **asked))
    return void_declarations(wanted, {key: conf.get(key) for key in conf.settings}, PARTITIONS)


@pytest.mark.parametrize("has_defaults", [True, False])
def test_every_limit_and_share_takes_effect_with_no_other_variable(has_defaults):
    association, qos = (
        {key: SAMPLE_VALUES[kind] for key, kind in kinds.items() if kind in SAMPLE_VALUES}
        for kinds in (limits.ASSOCIATION, limits.QOS)
    )
    declared = {
        "qos": {"low": None, "high": {**qos, "Priority": 9, "Preempt": "low", "GraceTime": 60}},
        "accounts": {"lab": {**association, "Fairshare": 9, "Priority": 9, "QOS": "low,high"}},
    }
    wanted = declared_tree(declared, "slurm_accounts")
    conf = conf_of(
        record_of(wanted, defaults=has_defaults, conf={"AccountingStorageType": "accounting_storage/slurmdbd"})
    )
    assert void_declarations(wanted, {key: conf.get(key) for key in conf.settings}, PARTITIONS) == []
    assert [conf.get(key) for key in ("AccountingStorageEnforce", "AccountingStorageTRES", "PreemptType")] == [
        "associations,limits,qos,safe",
        "gres/gpu",
        "preempt/qos",
    ]


@pytest.mark.parametrize(
    ("declared", "conf", "words"),
    [
        ("accounts: {a: {MaxJobs: 1}}", {"AccountingStorageEnforce": None}, "MaxJobs of a does nothing, since Acc"),
        ("accounts: {a: {QOS: normal}}", {"AccountingStorageEnforce": "limits"}, "lacks qos"),
        ("accounts: {a: {Fairshare: 9}}", {"PriorityWeightFairshare": 0}, "PriorityWeightFairshare is 0"),
        ("qos: {q: {Priority: 9}}", {"PriorityType": "priority/basic"}, "Priority of the QOS q does nothing"),
        ("qos: {q: {Preempt: normal}}", {"PreemptType": "preempt/partition_prio"}, "no QOS preempts another"),
        ("{accounts: [a], qos: {q: {MaxWall: '9-0', Flags: DenyOnLimit}}}", {}, "Add PartitionTimeLimit"),
    ],
)
def test_the_admins_own_setting_wins_and_what_it_makes_void_is_named(declared, conf, words):
    [warning] = void(tree(declared), conf=conf)
    assert words in warning


def test_an_admins_own_weights_get_only_those_that_the_accounts_need():
    conf = conf_of(record_of(tree("accounts: {a: {Fairshare: 9}}"), conf={"PriorityWeightAge": 5}))
    assert {key for key in conf.settings if "weight" in key} == {"priorityweightage", "priorityweightfairshare"}


def test_a_long_qos_outranks_the_partition_only_for_jobs_that_ask_for_it():
    wanted = tree("{qos: {long: {MaxWall: 9-0}, usual: {MaxWall: 9-0}}, accounts: {a: {DefaultQOS: usual}}}")
    meant = as_meant(wanted, Tree(), Tree(), PARTITIONS)
    assert [meant.qos[name].get("Flags") for name in ("long", "usual")] == ["partitiontimelimit", None]
    assert meant.associations["a", ""]["QOS"] == "normal,usual"


def test_a_built_cluster_enforces_nothing_more_until_the_accounts_are_there():
    old = Record(files={"slurm.conf": "AccountingStorageEnforce=associations\n"})
    new = record_of(tree("accounts: [a]"))
    assert conf_of(with_enforcement_held(new, old)).get("AccountingStorageEnforce") == "associations"
    assert with_enforcement_held(new, Record()) == new


def check_enforcing(declared, *jobs, own=None):
    wanted = tree(declared)
    queue = SimpleNamespace(jobs=list(jobs), slurm=None)
    after = conf_of(record_of(wanted, conf=own or {}))
    shutting_out.check_nobody_is_shut_out(
        queue, SlurmConf.parse(""), after, Settings.from_yaml(own or {}, "it"), wanted
    )


@pytest.mark.parametrize(
    ("declared", "job", "words"),
    [
        ("accounts: {a: {users: ann}}", {"user": "bob", "nodes": ("c1",)}, "shut out bob"),
        ("accounts: {a: {users: ann}}", {"account": "old"}, r"strand job 7 \(ann has no account old"),
        ("{qos: [q], accounts: {a: {QOS: normal, users: ann}}}", {"qos": "q"}, "ann is not granted the QOS q"),
        ("accounts: {a: {MaxWall: '1:00:00', users: ann}}", {"time_limit_seconds": 7200}, "MaxWall=01:00:00 of the"),
        ("accounts: {a: {GrpTRES: cpu=4, users: ann}}", {"cpus": 8}, "GrpTRES=cpu=4 of the account a"),
        ("qos: {q: {Preempt: normal}}", {"qos": "normal", "nodes": ("c1",)}, "could end job 7"),
    ],
)
def test_a_new_default_that_would_harm_someone_is_refused_unless_the_admin_sets_it(monkeypatch, declared, job, words):
    monkeypatch.setattr(shutting_out, "ids_of", lambda name: (1000, 1000))
    queued = Job(7, "7", **{"user": "ann", **job})
    with pytest.raises(MusterError, match=words):
        check_enforcing(declared, queued)
    check_enforcing(declared, queued, own={"AccountingStorageEnforce": "safe", "PreemptType": "preempt/qos"})


def test_a_running_job_over_a_new_limit_goes_on_and_so_stops_nothing():
    check_enforcing("accounts: {a: {GrpTRES: cpu=4, users: ann}}", Job(7, "7", user="ann", cpus=8, nodes=("c1",)))


def test_slurms_own_metrics_need_a_login_from_the_release_that_can_ask_for_one():
    record = record_of(Tree(), conf={"MetricsType": "metrics/openmetrics"})
    assert [conf_of(record, release).get("MetricsAuthUsers") for release in ((25, 11), (26, 5))] == ["", "root"]


def test_batch_jobs_get_no_time_limit_and_the_controller_never_reboots_itself():
    conf = conf_of(record_of(Tree(), conf={"SlurmctldParameters": "reboot_from_controller"}))
    assert (conf.get("RebootProgram"), {"maxtime", "defaulttime"} & conf.partitions["batch"].keys()) == ("", set())
