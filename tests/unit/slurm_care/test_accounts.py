"""The declared tree, and its plan. The scenario day_two applies one to a real slurmdbd."""

import pytest
import yaml
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm import limits
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.commitments import Reservation
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import Job
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.account_plan import Surplus, plan, surplus
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.account_tree import Tree, declared_tree
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.accounting import check_unused, pruning_refusal
from hypothesis import given
from hypothesis import strategies as st


def tree(text):
    return declared_tree(yaml.safe_load(text), "slurm_accounts")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("acounts: {}", "Did you mean accounts"),
        ("accounts: {a: {MaxJob: 1}}", "account a has the setting MaxJob.*Did you mean MaxJobs"),
        ("accounts: {a: {MaxWall: 12:00:00}}", "put the time in quotes"),
        ("accounts: {a: {MaxJobs: 1 where name=b}}", "Give a whole number"),
        ("accounts: {a: {Description: 'x\" set y'}}", "no quote"),
        ("accounts: {'a b': }", "has the name 'a b'"),
        ("accounts: {a: {accounts: {A: }}}", "account A is there twice"),
        ("accounts: {a: {users: true}}", "Give a list of names"),
        ("qos: {q: {PreemptMode: off}}", "put the word in quotes"),
        ("{accounts: {a: {users: [bob]}, b: }, users: {bob: {DefaultAccount: b}}}", "not among the users of b"),
        ("accounts: " + "".join(f"{{a{n}: {{accounts: " for n in range(12)) + "}}" * 12, "over 10 accounts deep"),
    ],
)
def test_a_wrong_tree_is_named(text, words):
    with pytest.raises(MusterError, match=words):
        tree(text)


@pytest.mark.parametrize(
    ("kind", "typed", "printed"),
    [
        (limits.WALL, "90", "01:30:00"),
        (limits.WALL, "2-12", "2-12:00:00"),
        (limits.WALL, "48:00:00", "2-00:00:00"),
        (limits.RESOURCES, "Mem=1536, cpu=4", "cpu=4,mem=1.50G"),
        (limits.NAMES, "Normal, long", "long,normal"),
        (limits.QOS["GraceTime"], "90", "00:01:30"),
        (limits.QOS["UsageFactor"], "2", "2.000000"),
    ],
)
def test_what_is_typed_equals_what_sacctmgr_prints(kind, typed, printed):
    assert kind.read(typed) == kind.read(printed)


@given(
    st.sampled_from([*limits.QOS.values(), *limits.ASSOCIATION.values()]), st.text("019:-=,.aG/ \t\n'\"", max_size=12)
)
def test_a_value_is_refused_or_stays_one_word_that_reads_the_same_again(kind, text):
    try:
        value = kind.read(text)
    except ValueError:
        return
    assert not set(value) & set("\t\n'\"" + " " * (kind is not limits.TEXT))
    assert kind.read(value) == value


def test_parents_come_first_and_limits_that_are_to_go_are_cleared():
    found = tree("accounts: {a: {MaxJobs: 5, GrpTRES: {cpu: 1, node: 2}}}")
    wanted = tree("{qos: [q], accounts: {a: {GrpTRES: cpu=3, accounts: {b: {share: 9, users: [Bob]}}}}}")
    assert plan(found, wanted, Surplus(), "c") == [
        ["add qos q"],
        [
            "modify account where name=a cluster=c set MaxJobs=-1 GrpTRES=cpu=3,node=-1",
            "add account b Parent=a Cluster=c Fairshare=9",
            "add user Bob Account=b Cluster=c",
        ],
        [],
    ]
    assert plan(wanted, wanted, Surplus(), "c") == [[], [], []]
    with pytest.raises(MusterError, match="There is no QOS lung"):
        plan(Tree(), tree("accounts: {a: {QOS: lung}}"), Surplus(), "c")


def test_pruning_goes_from_the_leaves_and_spares_what_is_needed():
    found = tree("{qos: [normal, q], accounts: {a: {accounts: {b: {users: [bob]}}}, t: {users: [muster-telemetry]}}}")
    pruned = surplus(found, tree("accounts: [z]"), qos_too=True)
    assert pruned == Surplus([("b", "bob"), ("b", ""), ("a", "")], ["q"])
    check_unused(pruned, [], [])
    assert not pruning_refusal(pruned, [Job(1, "1", user="eve", account="z", qos="normal")])
    assert "pruning Bob from b would strand job 2" in pruning_refusal(pruned, [Job(2, "2", user="Bob", account="b")])
    with pytest.raises(MusterError, match="a partition names the QOS q"):
        check_unused(pruned, ["q"], [])
    with pytest.raises(MusterError, match="pruning a would delete the reservation course"):
        check_unused(pruned, [], [Reservation("course", accounts=("a",))])
