"""What `nodes=` means."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.hostlist import fold
from ansible_collections.muster.hpc.plugins.module_utils._engine.jobs import named_nodes
from hypothesis import given
from hypothesis import strategies as st
from lab.cluster import Run

GPUS, OTHERS = ["gpu01", "gpu02", "gpu03"], ["c05", "c06.example.org", "box", "fd00::7"]
GROUPS = {
    "all": ["head", *GPUS, *OTHERS],
    "gpu": GPUS,
    "slurm_compute": [*GPUS, *OTHERS],
    "cluster_base": ["head", *GPUS],
    "empty": [],
}
NODE_NAMES = [("c06", "c06.example.org"), ("c07", "box")]
INVENTORY = """
[slurm_controller]
head
[gpu]
gpu[01:03]
[slurm_compute]
c05.example.org
[slurm_compute:children]
gpu
[all:vars]
ansible_ssh_executable=false
"""


def select(text, groups=None, node_names=None):
    return named_nodes.select(text, groups or GROUPS, lambda: NODE_NAMES if node_names is None else node_names)


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("gpu[01-02]", "gpu01 gpu02"),
        ("gpu[01-02],c05", "gpu01 gpu02 c05"),
        ("gpu[01,03] c05\n", "gpu01 gpu03 c05"),
        (["gpu[01,03]", "c05"], "gpu01 gpu03 c05"),
        ("c[05-07]", "c05 c06.example.org box"),
        ("c[05:06]", "c05 c06.example.org"),
        ("gpu", "gpu01 gpu02 gpu03"),
        ("gpu:!gpu[01,03]:empty", "gpu02"),
        ("!gpu01,cluster_base:&slurm_compute", "gpu02 gpu03"),
        ("gpu*", "gpu01 gpu02 gpu03"),
        ("*_compute:!gpu:!c0?*,!fd*", "box"),
        ("~gpu0[1,2]{1,2},c05", "gpu01 gpu02 c05"),
        ("fd00::7,c05", "c05 fd00::7"),
    ],
)
def test_host_lists_node_names_and_groups_mean_those_nodes(text, hosts):
    assert select(text) == hosts.split()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("gpu[01:02]", "or positions in the group gpu"),
        ("gpu[1]", "or positions in the group gpu"),
        ("gpu[1:]", "or positions in the group gpu"),
        ("gpu[1-2]", r"names gpu\[1-2\], and the inventory has no such"),
        ("gpu[01-04]", "names gpu04, and"),
        ("gpu:!gpu1", "Did you mean gpu01"),
        ("gpu:!", "nothing after a !"),
        ("gpu:!gpx*", "matches no host or group"),
        ("gpu[01-02]*", "a range of numbers, or one character"),
        ("c*", "also the group cluster_base, which adds gpu01"),
        ("!gpu01", "never means all"),
        ("gpu[01", "unmatched"),
        ("~(", "no regular expression"),
    ],
)
def test_what_can_be_read_in_two_ways_or_names_nothing_is_refused(text, words):
    with pytest.raises(MusterError, match=words):
        select(text)


def test_a_name_that_two_things_have_is_refused():
    with pytest.raises(MusterError, match="each of the hosts box, c05"):
        select("c05", node_names=[("c05", "box")])
    with pytest.raises(MusterError, match="both a group"):
        select("gpu", node_names=[("gpu", "box")])


NAMES = st.builds(
    lambda prefix, number, width: f"{prefix}{number:0{width}}",
    st.sampled_from(["gpu", "c", "r1n"]),
    st.integers(0, 12),
    st.integers(1, 3),
)


@given(st.lists(NAMES, min_size=1, unique=True), st.data())
def test_any_list_that_slurm_prints_means_exactly_its_nodes_whatever_the_groups(hosts, data):
    some = st.lists(st.sampled_from(hosts), min_size=1, unique=True)
    groups = {"all": hosts, **{prefix: data.draw(some) for prefix in ("gpu", "c", "r1n")}}
    named, spared = data.draw(some), data.draw(st.sampled_from(hosts))
    assert set(select(fold(named), groups, [])) == set(named)
    assert set(select(f"{fold(named)}:!{spared}", groups, [])) == set(named) - {spared}


@given(st.lists(st.sampled_from(["gpu", "c05", "01", "2", *"[]-:,!&*~ ("]), max_size=8).map("".join))
def test_any_text_gives_hosts_of_the_inventory_or_a_refusal(text):
    try:
        hosts = select(text)
    except MusterError:
        return
    assert set(hosts) <= set(GROUPS["all"])


@pytest.mark.parametrize(
    ("playbook", "nodes", "words"),
    [
        ("drain", "gpu[01-02]", "Nodes to drain (slurm): gpu[01-02]"),
        ("resume", "gpu[01-02],c05", "Nodes to resume (slurm): c05,gpu[01-02]"),
        ("remove", "gpu[01:02]", "or positions in the group gpu"),
        ("rolling", "gpu[01,03],c05", "Hosts to take in turns: c05,gpu[01,03]"),
    ],
)
def test_each_playbook_prints_the_nodes_that_the_admin_named_or_refuses(tmp_path, playbook, nodes, words):
    (tmp_path / "hosts").write_text(INVENTORY)
    variables = f"nodes={nodes} reboot=true force=true"
    Run.of(["ansible-playbook", "-i", tmp_path / "hosts", f"playbooks/{playbook}.yml", "-e", variables]).refused(words)
