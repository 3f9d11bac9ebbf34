"""What doctor and go_back tell of, though it is no fault."""

from types import SimpleNamespace

from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.common import closed_partitions
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.doctor import older_nodes
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.head import Head
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import Record, save_record
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix


def test_the_nodes_that_an_upgrade_left_on_an_older_release_are_named():
    versions = {"c01": "26.05.5", "c02": "24.11.5", "c03": "24.11.5", "c04": "26.05.1", "c05": ""}
    nodes = [SimpleNamespace(name=name, version=version) for name, version in versions.items()]
    assert [each.partition(" than")[0] for each in older_nodes(nodes, "26.05.5")] == ["c[02-03] has an older Slurm"]
    assert older_nodes(nodes, "24.11.5") == []


def test_a_partition_that_was_closed_by_hand_is_named_and_one_that_is_declared_closed_is_not(tmp_path):
    states = {"open": "UP", "shut": "INACTIVE", "retired": "DOWN"}
    shown = "".join(
        f"PartitionName={name} Default=NO MaxTime=UNLIMITED Nodes=c01 State={state} TotalCPUs=1\n"
        for name, state in states.items()
    )
    runner = ScriptedRunner(scontrol=lambda arguments, given: shown)
    head = Head(Installation(runner, fake_prefix(tmp_path, ["scontrol"])), InstantClock(), tmp_path / "lock")
    (tmp_path / "home").mkdir()
    declared = "PartitionName=open\nPartitionName=shut\nPartitionName=retired State=down\n"
    save_record(tmp_path / "home", Record(files={"slurm.conf": declared}))
    head.point_at(tmp_path / "home")
    assert [each.partition(".")[0] for each in closed_partitions(head)] == ["The partition shut is INACTIVE"]
