import json

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._engine.allegiance import Allegiance
from ansible_collections.muster.hpc.plugins.module_utils._families.hpcpack import allegiance, spec
from ansible_collections.muster.hpc.plugins.module_utils._families.hpcpack.spec import HpcPackHost
from ansible_collections.muster.hpc.plugins.module_utils._host import network, processes

FOLDER = "/tmp/nodemanager_task_31_0.AbCdEf"


@pytest.fixture(name="look")
def look_at_a_node(tmp_path, monkeypatch):
    monkeypatch.setattr(spec, "SERVICE_FILES", [tmp_path / path.name for path in spec.SERVICE_FILES])
    monkeypatch.setattr(allegiance, "NODE_CONFIG", tmp_path / "config")
    monkeypatch.setattr(processes, "PROC", tmp_path)
    monkeypatch.setattr(network, "addresses_of", lambda name: [])

    def look(head):
        (tmp_path / "config").write_text(json.dumps({"NamingServiceUri": [f"https://{head}:443/HpcNaming/api/"]}))
        member = HpcPackHost("n1", ["head1", "head2"], "/srv", "", False, {}, 0)
        return allegiance.hpcpack_allegiance(member)

    return look


def test_the_sample_head_of_an_agent_that_is_not_installed_is_nobody(look):
    assert look("HPC6430") == Allegiance()


@pytest.mark.parametrize("installed_as", ["hpcagent", "hpcagent.service"])
def test_one_head_in_common_makes_a_node_ours(look, tmp_path, installed_as):
    (tmp_path / installed_as).touch()
    assert look("HEAD2.example.org") == Allegiance(joined=True)


def test_a_node_of_another_head_is_not_ours_and_its_tasks_are_named(look, tmp_path):
    (tmp_path / "hpcagent").touch()
    (tmp_path / "40").mkdir()
    (tmp_path / "40/cmdline").write_text("\0".join(["/bin/bash", "StartTask.sh", "Task_31_0", "x", "ann", FOLDER, ""]))
    assert look("elsewhere") == Allegiance(other="the HPC Pack head elsewhere", jobs=["(task 31)"])
