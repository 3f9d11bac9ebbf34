import pytest
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.replies import Node, parse_cluster
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.conffile import SlurmConf
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import Job, parse_nodes
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.buckets import Buckets
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.memory import Memory
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.settings import Settings
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.slurm_nodes import definitions
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.slurm_plan import SlurmPlanner
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.defaults import Abilities
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import NodeDefinition, Record
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.render import render
from stand_ins.cyclecloud import Cloud

SETTINGS = Settings.of({"valid_hostnames": "^ok"}, "settings")
UP = {"status": "Ready", "hostname": "ok", "private_ip": "10.0.0.4"}
OURS = "muster: autoscale: its VM is gone"


def buckets(room=2):
    status = Cloud("c", {"htc": {"maxCount": room}}, "").answer("GET", ["clusters", "c", "status"], {}, None)[1]
    return Buckets(parse_cluster(status), [], SETTINGS, "slurm", {})


def steps(state, vm=None, reason="", busy=False, room=2, fragile=()):
    (status,) = parse_nodes(f"NodeName=htc-1 State={state}+CLOUD\n   Reason={reason}\n")
    vms = [Node("HTC-1", "id", "htc", **vm)] if vm else []
    plan = SlurmPlanner(buckets(room), SETTINGS, Memory(), 0).plan(
        [status], [Job(1, "1", nodes=("htc-1",))] if busy else [], vms, fragile
    )
    return [each.kind for each in plan.actions]


@pytest.mark.parametrize(
    ("state", "given", "expected"),
    [
        ("MIXED+POWERING_UP", {}, ["create"]),
        ("MIXED+POWERING_UP", {"vm": {"status": "Deallocated"}}, ["start"]),
        ("MIXED+POWERING_UP", {"vm": {"status": "Stopping", "target_state": "Terminated"}}, []),
        ("MIXED+POWERING_UP", {"vm": {**UP, "hostname": "localhost"}}, []),
        ("MIXED+POWERING_UP", {"vm": {"status": "Failed"}}, []),
        ("MIXED+POWERING_UP", {"vm": UP}, ["join"]),
        ("MIXED+POWERING_UP", {"room": 0}, ["fail"]),
        ("MIXED+POWERING_UP", {"room": 0, "fragile": ["htc-1"]}, []),
        ("IDLE+POWERING_DOWN", {"vm": UP}, ["delete"]),
        ("IDLE+POWERING_DOWN", {"vm": {**UP, "keep_alive": True}}, ["drain"]),
        ("DOWN+POWERED_DOWN", {"vm": UP, "reason": "ResumeTimeout reached"}, ["fail", "delete"]),
        ("DOWN+POWERED_DOWN", {"reason": OURS}, ["resume"]),
        ("IDLE+DRAIN+POWERING_DOWN", {"reason": "bad array"}, []),
        ("MIXED", {"vm": {**UP, "status": "Failed"}, "busy": True}, []),
        ("MIXED", {"busy": True}, ["drain"]),
        ("MIXED+DRAIN", {"busy": True, "reason": OURS}, []),
        ("MIXED+DRAIN", {"busy": True, "reason": OURS, "vm": UP}, ["resume"]),
        ("IDLE+DRAIN", {"reason": OURS}, ["fail"]),
    ],
)
def test_each_state_of_a_node_and_its_vm(state, given, expected):
    assert steps(state, **given) == expected


@pytest.mark.parametrize("static", [[], ["c1", "c2"]])
def test_static_nodes_keep_their_partition_and_are_never_suspended(static):
    record = Record(nodes={name: NodeDefinition(name) for name in static}, cloud=definitions(buckets(), SETTINGS)[0])
    conf = SlurmConf.parse(render(record, Abilities((24, 11)))["slurm.conf"])
    expected = {"batch": "c[1-2]"} if static else {}
    assert {name: each["nodes"] for name, each in conf.partitions.items()} == {**expected, "htc": "htc-[1-2]"}
    assert conf.settings.get("suspendexcnodes") == (["c[1-2]"] if static else None)
    assert "suspendtime" not in conf.settings
