import re
import subprocess

import pytest
import yaml
from ansible_collections.muster.hpc.plugins.filter import hostlist_expand, hostlist_fold
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.hostlist import MAX_HOSTS, expand, fold, fold_in_batches
from ClusterShell.NodeSet import NodeSet
from hypothesis import given
from hypothesis import strategies as st
from lab.cluster import plain_environment
from lab.hosts import CHECKOUT

names = st.lists(st.from_regex(r"(c|gpu-|r1n|a\.b)(0{0,2}[0-9]{1,2})?(-ib)?", fullmatch=True), max_size=40)


@pytest.mark.parametrize(
    ("hosts", "folded"),
    [
        ("c001 c002", "c[001-002]"),
        ("a01 a3", "a[3,01]"),
        ("c09 c010", "c[09,010]"),
        ("c9 c10 c11", "c[9-11]"),
        ("c099 c100", "c[099-100]"),
        ("c01", "c01"),
        ("c c1 c2", "c,c[1-2]"),
        ("", ""),
    ],
)
def test_folding_neither_drops_nor_invents_zeros(hosts, folded):
    assert fold(hosts.split()) == folded
    assert sorted(expand(folded)) == sorted(hosts.split())


@given(names)
def test_expanding_gives_back_exactly_the_names(hosts):
    assert sorted(expand(fold(hosts))) == sorted(set(hosts))


@given(names.filter(bool))
def test_clustershell_reads_our_lists_and_we_read_its(hosts):
    assert set(NodeSet(fold(hosts), resolver=None)) == set(hosts)
    assert set(expand(str(NodeSet.fromlist(hosts)))) == set(hosts)


@given(st.text("ab01[],-: \n", max_size=14))
def test_any_text_expands_or_is_refused_with_a_message(text):
    try:
        expanded = expand(text)
    except MusterError as error:
        expanded = [str(error)[:4]]
    assert all(re.fullmatch(r"[^\[\],\s]+", name) for name in expanded)


def test_several_brackets_and_white_space():
    assert expand("r[1-2]n[01,03]-ib, x\r\ny") == ["r1n01-ib", "r1n03-ib", "r2n01-ib", "r2n03-ib", "x", "y"]


@pytest.mark.parametrize("text", ["c[1-", "c1]", "c[[1]]", "c[]", "c[3-1]", "c[001:064]", "c[a-b]", "c" + "[1]" * 300])
def test_a_malformed_list_is_refused(text):
    with pytest.raises(MusterError, match="Host list"):
        expand(text)


@pytest.mark.parametrize("text", [f"c[0-{MAX_HOSTS}]", "c[1-999999999999999999]", "a[1-9999]b[1-9999]c[1-9999]"])
def test_a_list_past_the_limit_is_refused_before_it_is_made(text):
    with pytest.raises(MusterError, match=f"limit of {MAX_HOSTS}"):
        expand(text)


def test_batches_fit_in_one_argument_and_lose_nothing():
    hosts = [f"{'n' * 50}{number}x" for number in range(5000)]
    batches = fold_in_batches(hosts)
    assert max(map(len, batches)) < 128 * 1024
    assert sorted(name for batch in batches for name in expand(batch)) == sorted(hosts)


@pytest.mark.parametrize(
    ("use", "value"), [(hostlist_fold.hostlist_fold, [1]), (hostlist_expand.hostlist_expand, None)]
)
def test_the_filters_refuse_what_is_no_name(use, value):
    with pytest.raises(Exception, match="was given"):
        use(value)


def test_the_filters_examples_run_in_a_playbook_of_the_admins_own(tmp_path):
    tasks = [task for plugin in (hostlist_fold, hostlist_expand) for task in yaml.safe_load(plugin.EXAMPLES)]
    playbook = tmp_path / "own.yml"
    playbook.write_text(yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    output = subprocess.check_output(
        ["ansible-playbook", playbook], cwd=CHECKOUT, env=plain_environment(), stdin=subprocess.DEVNULL, text=True
    )
    assert "ok=2" in output
