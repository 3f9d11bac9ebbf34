"""No family's hosts are told anything that follows from the order of the inventory."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.codec import encode
from ansible_collections.muster.hpc.plugins.module_utils._families import registry
from hypothesis import given, settings
from hypothesis import strategies as st
from stand_ins.inventory import inventory_of

NODES = ["c1", "c2", "c3"]
GROUPS = {
    **{group: ["head"] for group in ("slurm_database", "pbs_server", "gridengine_master", "autoscale")},
    **{f"{scheduler}_compute": NODES for scheduler in ("slurm", "pbs", "gridengine", "hpcpack")},
    "slurm_controller": ["head", "backup"],
    "slurm_rest": ["head", "c1"],
    "cluster_base": ["head", *NODES],
    "directory": ["head", "backup", *NODES],
    "software": NODES,
    "apps": NODES,
    "telemetry": ["watch"],
    "slurm_login": ["c1", "c2"],
    "portal": ["c1"],
}
ADDRESSES = {name: {"ansible_host": f"10.0.0.{at}"} for at, name in enumerate(["head", "backup", "watch", *NODES], 1)}
ADDRESSES["c2"] |= {"hpcpack_join_timeout": 300}
VARIABLES = {
    "slurm_controller_order": ["head", "backup"],
    "slurm_conf": {"SchedulerParameters": {"bf_window": 2880, "bf_continue": True}, "KillWait": 9},
    "slurm_dbd_conf": {"DebugFlags": {"DB_JOB": True, "DB_EVENT": True}},
    "slurm_accounts": {"qos": {"long": {}, "short": {}}, "accounts": {"b": {"users": ["ann"]}, "a": {}}},
    "cluster_users": {"bob": {}, "ann": {}, "eve": {"uid": 5000}},
    "cluster_groups": {"staff2": {}, "lab": {}},
    "pbs_resources": {"scratch": {"type": "size"}, "ngpus": {"type": "long"}},
    "directory_uris": ["ldaps://ldap"],
    "directory_base": "dc=example",
    "directory_accounts": {"b": None, "a": {"groups": ["x", "y"]}},
    "directory_sssd_conf": {"nss": {"debug_level": 1, "filter_users": "x"}, "pam": {"debug_level": 2}},
    "cluster_packages": {"all": ["tmux"], "apps": ["vim"]},
    "cluster_mounts": {"/data": "files:/data", "/sw": {"export": True}, "/db": {"export": True}},
    "cluster_projects": {"b": None, "a": None},
    "hostname_hosts_file": True,
    "autoscale_scheduler": "slurm",
    "autoscale_password": "x",
    "hpcpack_heads": ["windows"],
    "hpcpack_installer": "/srv/hpcpack",
    "hpcpack_certificate": "Zm9v",
    "hpcpack_authentication_key": "key",
}


def shuffled(value, random):
    if not isinstance(value, dict):
        return value
    return {key: shuffled(value[key], random) for key in random.sample(list(value), len(value))}


def told(family, groups, variables):
    inventory = inventory_of(groups, variables, ADDRESSES)
    spec = family.describe(inventory)
    return encode([spec.cluster, spec.hosts, spec.notes]), sorted(map(str, family.ports(inventory)))


@pytest.mark.parametrize("family", registry.families(), ids=lambda family: family.name)
@settings(max_examples=5)
@given(random=st.randoms(use_true_random=False))
def test_a_shuffled_inventory_describes_the_same_cluster(family, random):
    groups = {name: random.sample(hosts, len(hosts)) for name, hosts in shuffled(GROUPS, random).items()}
    assert told(family, groups, shuffled(VARIABLES, random)) == told(family, GROUPS, VARIABLES)
