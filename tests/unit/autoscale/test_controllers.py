"""Who hands a new VM the key, and what a backup controller needs for that."""

import json
from dataclasses import replace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError, NoAnswerError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.client import CycleCloud
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Machine
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources.files import Unwanted
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources.services import Service
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.hosts import (
    boot,
    key_server,
    setup,
    stages,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.hosts.spec import BACKUP_NAME, JoinSettings
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.settings import Settings
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.head import Head
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.imaging import READS
from stand_ins.burst import LOGIN, Wire
from stand_ins.cyclecloud import Cloud
from stand_ins.inventory import inventory_of
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix

DYNAMIC = {"Configuration": {"slurm": {"dynamic_config": '-Z --conf "Feature=dyn Weight=5"'}}}
NODES = {
    "htc-1": "State=MIXED+CLOUD NodeAddr=10.0.0.9",
    "d1": "State=MIXED+CLOUD+DYNAMIC_NORM NodeAddr=10.0.0.9 AvailableFeatures=dyn Gres=gpu:2(S:0)",
    "local": "State=IDLE+DYNAMIC_NORM NodeAddr=10.0.0.9 AvailableFeatures=dyn",
}


@pytest.mark.parametrize("in_autoscale", [["head"], ["spare", "head"]])
def test_a_backup_gets_the_primarys_settings_and_a_certificate_and_images_know_it(in_autoscale):
    groups = {"slurm_controller": ["head", "spare"], "autoscale": in_autoscale, "autoscale_image": ["image"]}
    own = {"head": {"autoscale_url": "https://cloud", "autoscale_ca_path": "/etc/ca.pem"}}
    inventory = inventory_of(groups, {"slurm_controller_order": ["head", "spare"]}, own)
    spec = FAMILY.describe(inventory)
    config = spec.hosts["spare"].config
    assert (config["url"], config["muster"]["ca_path"]) == ("https://cloud", str(setup.CA_COPY_PATH))
    assert (spec.cluster.running_backups, spec.hosts["image"].join.backups) == ({"spare": "head"}, ["spare"])
    assert list(FAMILY.serves_tls(inventory)) == [("head", ""), ("spare", BACKUP_NAME)]


@pytest.mark.parametrize(
    ("controllers", "cloud", "is_taken_back"),
    [
        (["head", "spare"], "c", True),
        (["spare", "head"], "c", True),
        (["spare"], "c", False),
        (["head", "spare"], "x", False),
    ],
    ids=["a backup", "a primary", "another cluster's head", "another cluster's backup"],
)
def test_a_former_controller_gives_up_the_login_and_its_services(
    tmp_path, monkeypatch, controllers, cloud, is_taken_back
):
    def described(controllers, cloud, **more):
        groups = {"slurm_controller": controllers, "autoscale": controllers[:1], **more}
        return FAMILY.describe(
            inventory_of(groups, {"slurm_controller_order": controllers, "autoscale_cluster": cloud})
        )

    def resources():
        (contents,) = FAMILY.stages(now.cluster, now.hosts["spare"], Machine(ScriptedRunner(), InstantClock()))
        return contents.resources

    now = described(["head"], "c", slurm_login=["spare"])
    monkeypatch.setattr(stages, "CONFIG_PATH", tmp_path / "autoscale.json")
    assert resources() == []
    stages.CONFIG_PATH.write_text(json.dumps(described(controllers, cloud).hosts["spare"].config))
    stopped = [
        Service(name, running=False) for name in ("muster-autoscale.timer", "muster-autoscale.path", "muster-keys")
    ]
    assert resources() == ([Unwanted(str(setup.LOGIN_PATH)), *stopped] if is_taken_back else [])


@pytest.mark.parametrize("answers", [True, False])
def test_a_backup_keeps_the_login_only_once_cyclecloud_has_answered_it_and_never_fails(tmp_path, monkeypatch, answers):
    wire = Wire(Cloud("c", {}, "s3cret"), lambda moment: None if answers else "drop")
    monkeypatch.setattr(setup, "CycleCloud", lambda connection: CycleCloud(connection, wire))
    monkeypatch.setattr(setup, "LOGIN_PATH", tmp_path / "login.json")
    machine = replace(Machine(ScriptedRunner(), InstantClock()), secrets={"password": "s3cret"})
    outcome = setup.prepare_backup(machine, "spare", {**LOGIN, "password": None}, setup.Trust())
    assert ((tmp_path / "login.json").exists(), "spare may start and stop no VM" in str(outcome.warnings)) == (
        answers,
        not answers,
    )


def test_the_backups_get_the_certificates_of_the_heads_file_and_not_its_key(tmp_path, monkeypatch):
    certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    (tmp_path / "both.pem").write_text(certificate.replace("CERTIFICATE", "PRIVATE KEY") + certificate)
    monkeypatch.setattr(setup, "CycleCloud", lambda connection: CycleCloud(connection, Wire(Cloud("c", {}, ""))))
    monkeypatch.setattr(setup, "LOGIN_PATH", tmp_path / "login.json")
    config = {**LOGIN, "read_only": True, "muster": {"ca_path": str(tmp_path / "both.pem")}}
    assert setup.prepare_head(Machine(ScriptedRunner(), InstantClock()), config).trust == setup.Trust(certificate)


@pytest.mark.parametrize("primary", ["is off", "is silent", "refuses"])
def test_a_vm_asks_the_backup_when_the_primary_gives_no_key(monkeypatch, primary):
    def ask(place, name, path, asked, source_port):
        if (place[0], name) == ("spare", BACKUP_NAME):
            return {"munge": "key"}
        assert primary != "is off"
        raise (NoAnswerError if primary == "is silent" else MusterError)("no")

    monkeypatch.setattr(boot.tls, "ask", ask)
    monkeypatch.setattr(boot.network, "connection_fault", lambda host, port: (host, primary) == ("head", "is off"))
    assert boot.ask_controllers(JoinSettings("slurm", {}, "head", 6821, ["spare"]), {}) == {"munge": "key"}


@pytest.fixture(name="admit")
def doorkeeper_on_a_backup(tmp_path, monkeypatch):
    def scontrol(arguments, environment):
        if arguments == ["show", "config"]:
            return f"StateSaveLocation = {tmp_path}/state\n"
        name = arguments[-1]
        return f"NodeName={name} {NODES[name]}\n" if name in NODES else Reply(1, f"Node {name} not found\n")

    cloud = Cloud("c", {"htc": {}, "dynamic": DYNAMIC}, "s3cret")
    for name, array in (("by-hand", "dynamic"), ("htc-9", "htc")):
        cloud.add(name, array, PrivateIp="10.0.0.9")
    monkeypatch.setattr(key_server, "CycleCloud", lambda connection: CycleCloud(connection, Wire(cloud)))
    (tmp_path / "state/muster").mkdir(parents=True)
    (tmp_path / "state/muster/munge.key").write_text("key")
    unit = "ActiveState=active\nSubState=running\nUnitFileState=enabled\nLoadState=loaded\nMainPID=0\n"
    runner = ScriptedRunner(scontrol=scontrol, systemctl=lambda *given: unit)
    head = Head(Installation(runner, fake_prefix(tmp_path, ["scontrol"])), InstantClock())
    keeper = key_server.Doorkeeper(Settings.of({**LOGIN, "muster": {"node": {"slurm_user": "slurm"}}}, "it"), head)
    return lambda name, address="10.0.0.9", reads=READS: keeper.admit(
        address, {"name": name, "username": "u", "password": "s3cret", "reads": reads}
    )


@pytest.mark.parametrize(
    ("name", "conf"),
    [
        ("htc-1", ""),
        ("d1", "Feature=dyn,cloud Gres=gpu:2"),
        ("by-hand", "RealMemory=3072 Feature=dyn,Standard_F2s_v2,cloud Weight=5"),
    ],
)
def test_a_vm_gets_the_key_from_the_shared_state_folder_and_a_dynamic_one_its_definition(admit, name, conf):
    answer = admit(name)
    assert (answer["munge"], answer["live"]["dynamic_conf"]) == ("a2V5", conf)


@pytest.mark.parametrize(
    ("name", "address"),
    [("d1", "10.0.0.8"), ("by-hand", "10.0.0.8"), ("local", "10.0.0.9"), ("htc-9", "10.0.0.9"), ("x", "10.0.0.9")],
)
def test_another_address_a_machine_on_premises_and_a_vm_of_a_fixed_array_get_no_key(admit, name, address):
    with pytest.raises(MusterError, match=f"no cloud node {name} at {address}"):
        admit(name, address)


def test_an_image_of_the_first_release_joins_as_a_fixed_node_and_is_told_that_it_cannot_be_a_dynamic_one(admit):
    assert "dynamic_conf" not in admit("htc-1", reads=None)["live"]
    with pytest.raises(MusterError, match="Make the image again"):
        admit("d1", reads=None)
