"""What is taken back in slurmdbd, and what stays. The scenario slurm has a real one."""

from dataclasses import replace

import yaml
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import grants
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.account_plan import Surplus, plan, withdrawn
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.account_tree import Tree, declared_tree


def tree(text):
    return declared_tree(yaml.safe_load(text), "slurm_accounts")


def commands(found, granted, wanted, leavers=()):
    target = grants.target(found, granted, grants.renewed(granted, wanted, found, leavers, True), wanted, leavers)
    return [command for batch in plan(found, target, Surplus(), "c") for command in batch]


def test_without_a_record_every_limit_stays_and_is_named():
    found = tree("{qos: [vip], accounts: {a: {GrpTRESMins: cpu=9, users: {ann: {MaxJobs: 0, QOS: vip}, eve: }}}}")
    wanted = tree("accounts: {a: {users: [ann]}}")
    assert commands(found, Tree(), wanted) == []
    named = "GrpTRESMins=cpu=9 of the account a; MaxJobs=0 of ann in a; QOS=vip of ann in a; eve in a."
    assert named in grants.undeclared(found, wanted, ["root"])[0]


def test_a_granted_limit_goes_unless_an_admin_has_changed_it():
    granted = tree("accounts: {a: {MaxJobs: 5, Priority: 5, GrpTRES: 'cpu=1,node=1'}}")
    found = tree("accounts: {a: {MaxJobs: 0, Priority: 5, GrpTRES: 'cpu=1,node=2,mem=3'}}")
    assert commands(found, granted, tree("accounts: [a]")) == [
        "modify account where name=a cluster=c set Priority=-1 GrpTRES=mem=3,node=2,cpu=-1"
    ]


def test_a_granted_admin_level_goes_also_with_someone_who_still_has_jobs():
    found = tree("{accounts: {a: {users: [ann, bob]}}, users: {ann: {AdminLevel: admin}, bob: {AdminLevel: admin}}}")
    granted = replace(found, users={"ann": found.users["ann"]})
    assert commands(found, granted, tree("accounts: {a: {users: [bob]}}"), [("a", "ann")]) == [
        'modify user where name=ann account=a cluster=c partition="" set MaxSubmitJobs=0 GrpSubmitJobs=0',
        "modify user where name=ann set AdminLevel=None",
    ]


def test_someone_who_comes_back_can_submit_again():
    wanted = tree("accounts: {a: {users: [ann]}}")
    found = tree("accounts: {a: {users: {ann: {MaxSubmitJobs: 0, GrpSubmitJobs: 0}}}}")
    granted = grants.renewed(wanted, tree("accounts: [a]"), found, [("a", "ann")], True)
    assert commands(found, granted, wanted)[0].endswith("set MaxSubmitJobs=-1 GrpSubmitJobs=-1")


def test_an_account_that_was_granted_stays_for_what_is_in_it():
    granted = tree("accounts: {top: {accounts: {a: {users: [ann]}}}, b: {users: [bob]}, c: {users: [cy]}}")
    found = tree("accounts: {top: {accounts: {a: {users: [ann, eve]}}}, b: {users: [bob]}, c: {users: [cy]}, d: }")
    assert withdrawn(found, Tree(), granted, [("c", "cy")]) == [("a", "ann"), ("b", "bob"), ("b", "")]


def test_the_record_reads_back_whole(tmp_path):
    ledger, granted = (
        grants.Ledger(tmp_path / "grants.json"),
        tree("{qos: [q], accounts: {a: {users: {b: {share: 2}}}}}"),
    )
    assert ledger.read() is None
    ledger.write(granted)
    assert (ledger.read().associations, ledger.read().qos) == (granted.associations, granted.qos)
