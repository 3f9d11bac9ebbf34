"""What the engine relies on in every family of the registry."""

import base64
import json
import re

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.codec import decode, encode
from ansible_collections.muster.hpc.plugins.module_utils._core.hostlist import fold
from ansible_collections.muster.hpc.plugins.module_utils._engine.inventory import (
    FAMILIES_FOLDER,
    ROLES_FOLDER,
    options_of,
)
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.converging import share_of
from ansible_collections.muster.hpc.plugins.module_utils._families import registry
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.live import Live
from ansible_collections.muster.hpc.plugins.module_utils._host import x509
from stand_ins.inventory import inventory_of
from stand_ins.new_hosts import KEYS, NewHosts
from stand_ins.play import Link, Play

each_family = pytest.mark.parametrize("family", registry.families(), ids=lambda family: family.name)
AUTHORITY_KEY = x509.new_key()
SECRETS = {
    "slurm_munge_key": base64.b64encode(b"munge" * 8).decode(),
    "slurm_jwt_key": base64.b64encode(b"token" * 8).decode(),
    "slurm_database_password": "hush-database",
    "certificates_authority_key": AUTHORITY_KEY,
    "autoscale_password": "hush-cloud",
    "directory_bind_password": "hush-directory",
    "hpcpack_authentication_key": "hush-agent",
    "hpcpack_certificate": base64.b64encode(b"hush-certificate").decode(),
    "hpcpack_certificate_password": "hush-pfx",
    "telemetry_database_url": "postgresql://muster:hush-history@db/history",
    "telemetry_alerts_to": "https://chat.example/hush-hook",
    "portal_certificate_key": AUTHORITY_KEY,
    "portal_sso_client_secret": "hush-sso",
}
VARIABLES = {
    **SECRETS,
    "hostname_hosts_file": True,
    "certificates_authority": x509.new_authority(AUTHORITY_KEY, "The site's", 0, 2**32),
    "slurm_partitions": {"batch": {"groups": ["slurm_compute"]}},
    "slurm_health": True,
    "portal_certificate": x509.new_authority(AUTHORITY_KEY, "The portal", 0, 2**32),
    "portal_sso_issuer": "https://id.example",
    "portal_sso_client_id": "portal",
    "directory_uris": ["ldaps://ldap"],
    "directory_base": "dc=example",
    "directory_bind_dn": "cn=cluster,dc=example",
    "directory_accounts": {"physics": None},
    "cluster_packages": {"all": ["tmux"]},
    "cluster_mounts": {"/data": "files:/data", "/sw": {"export": True}},
    "autoscale_scheduler": "slurm",
    "hpcpack_heads": ["windows"],
    "hpcpack_installer": "/srv/hpcpack",
}
# The families that cannot be had without another.
DEPENDENTS = {
    "slurm": ("apps", "autoscale", "directory", "portal"),
    "slurm_backups": ("slurm", "apps", "autoscale", "directory", "portal"),
    "certificates": ("apps", "autoscale", "telemetry", "portal"),
    "cluster_base": ("cluster_mounts",),
    "readiness": ("cluster_base", "directory", "cluster_packages", "cluster_mounts", "software"),
}


def sample(nodes=2, users=1, without=()):
    """It uses every family, but those named."""
    compute = [f"c{number:04}" for number in range(nodes)]
    groups = {
        **{group: ["head"] for group in ("slurm_controller", "slurm_database", "pbs_server", "gridengine_master")},
        **{f"{scheduler}_compute": compute for scheduler in ("slurm", "pbs", "gridengine", "hpcpack")},
        "cluster_base": ["head", *compute],
        "directory": ["head", *compute],
        "software": compute,
        "apps": compute,
        "autoscale": ["head"],
        "autoscale_image": ["image"],
        "telemetry": ["watch"],
        "slurm_login": ["c0000"],
        "portal": ["c0000"],
    }
    dropped = {group for name in without for group in registry.family_named(name).groups}
    addresses = {
        name: {"ansible_host": f"10.0.{at // 250}.{at % 250 + 1}"}
        for at, name in enumerate(["head", "image", "watch", *compute])
    }
    variables = {name: value for name, value in VARIABLES.items() if not name.startswith(without)}
    variables["cluster_users"] = {f"u{number}": {"uid": 5000 + number} for number in range(users)}
    return inventory_of({name: hosts for name, hosts in groups.items() if name not in dropped}, variables, addresses)


def holds_a_secret(text):
    return (
        "hush" in text or "PRIVATE KEY" in text or any(secret in text for secret in (*SECRETS.values(), *KEYS.values()))
    )


@pytest.fixture(name="built", scope="module")
def whole_run(tmp_path_factory):
    return Play(tmp_path_factory.mktemp("store"), sample(), Link(NewHosts())).to_its_end()


def test_every_folder_is_in_the_registry_and_the_sample_builds_them_all(built):
    folders = {path.parent.name for path in FAMILIES_FOLDER.glob("*/family.py")}
    assert (set(registry.NAMES), built.failures) == (folders, [])
    assert built.job().run.families == list(registry.families())


@each_family
def test_its_name_is_its_folders(family):
    assert type(family).__module__.split(".")[-2:] == [family.name, "family"]


@each_family
def test_its_roles_argument_spec_is_a_link_to_its_own(family):
    link = ROLES_FOLDER / family.role / "meta/argument_specs.yml"
    assert (link.is_symlink(), link.resolve()) == (True, (FAMILIES_FOLDER / family.name / link.name).resolve())
    assert (ROLES_FOLDER / family.role / "tasks/main.yml").is_file()


@each_family
def test_every_variable_has_its_prefix(family):
    assert {name.partition("_")[0] for name in options_of(family.name)} == {family.name.partition("_")[0]}


@each_family
def test_it_comes_after_the_families_that_it_names(family):
    order = [each.name for each in registry.families()]
    assert set(family.after) <= set(order[: order.index(family.name)])


@each_family
def test_its_secrets_are_the_variables_that_ansible_hides(family):
    assert set(family.secrets) == {name for name, option in options_of(family.name).items() if option.get("no_log")}
    assert set(family.secrets) <= SECRETS.keys()


@each_family
def test_its_spec_survives_the_codec_and_holds_no_secret(family):
    inventory = sample()
    spec = family.describe(inventory)
    parts = [(family.cluster_type, spec.cluster), *((family.host_type, host) for host in spec.hosts.values())]
    for kind, value in [*parts, *((type(note), note) for note in spec.notes)]:
        assert decode(kind, json.loads(json.dumps(encode(value)))) == value
    assert spec.hosts
    assert not holds_a_secret(json.dumps(encode([spec, list(inventory.attach.values())])))


@each_family
def test_its_spec_has_only_the_hosts_in_the_run(family):
    inventory = sample()
    inventory.in_run = {"c0001", "image"}
    assert set(family.describe(inventory).hosts) <= inventory.in_run


def test_a_secret_travels_only_among_a_calls_secrets_and_never_rests_on_the_control_node(tmp_path):
    play = Play(tmp_path / "store", sample(), Link(NewHosts())).to_its_end()
    requests = [request for host, request, unseen in play.link.sent]
    assert {secret for request in requests for secret in request.secrets.values()} >= set(SECRETS.values())
    assert not any(holds_a_secret(json.dumps([request.arguments, request.context])) for request in requests)
    assert not any(holds_a_secret(path.read_text()) for path in (tmp_path / "store").iterdir())


def first_host(run, family):
    return next(name for name in ("c0000", "image", "head") if run.has(family, name))


@pytest.fixture(name="shares", scope="module")
def shares_by_size(tmp_path_factory):
    """By the number of nodes and of users, the length of what each family sends its first node."""
    found = {}
    for nodes, users in ((10, 1), (1000, 1), (10, 1000)):
        inventory = sample(nodes, users)
        compute = inventory.group("slurm_compute")
        live = Live(
            files={"slurm.conf": "".join(f"NodeName={name}\n" for name in compute)},
            nodes=fold(compute[::2]),
            removed=fold(compute[1::2]),
            devices={name: ["/dev/nvidia0"] for name in compute},
        )
        play = Play(tmp_path_factory.mktemp("store"), inventory, Link(NewHosts(live)))
        play.look_at_the_heads()
        run = play.job().run
        found[nodes, users] = {
            family: len(json.dumps(encode(share_of(run, family, first_host(run, family))))) for family in run.families
        }
    return found


@each_family
def test_what_a_node_is_sent_grows_with_neither_the_nodes_nor_the_users(family, shares):
    assert shares[10, 1][family] == shares[1000, 1][family] == shares[10, 1000][family]


@each_family
def test_its_ports_are_ports_of_known_groups(family):
    groups = {group for each in registry.families() for group in each.groups}
    for group, ports in family.ports(sample()):
        assert re.fullmatch(r"[0-9]+(-[0-9]+)?", str(ports))
        first, last = int(str(ports).partition("-")[0]), int(str(ports).rpartition("-")[2])
        assert (group in groups, 0 < first <= last < 65536) == (True, True)


@each_family
def test_its_steps_are_the_same_before_and_after_the_work_and_after_hosts_have_failed(family, built, tmp_path):
    def listed(run):
        return [(type(step), step.title) for step in (*family.before_probe(run), *family.steps(run))]

    job = Play(tmp_path / "store", sample(), Link()).job()
    job.describe()
    at_first = listed(job.run)
    job.run.fail(dict.fromkeys(job.run.in_play, "It is down."))
    assert at_first == listed(job.run) == listed(built.job().run) != []


@each_family
def test_each_of_its_stages_has_a_step_and_they_are_taken_in_order(family, built):
    applied = [
        request.arguments["stage"]
        for host, request, unseen in built.link.sent
        if "stage" in request.arguments and f".{family.name}." in request.arguments["share"]["family"]
    ]
    # No export is withdrawn in a cluster with cloud nodes.
    order = [stage.name for stage in family.stage_order if stage.name != "unexport"]
    assert (set(applied), applied) == (set(order), sorted(applied, key=order.index))


@each_family
def test_a_run_without_it_never_names_it(family, built, tmp_path):
    inventory = sample(without=(family.name, *DEPENDENTS.get(family.name, ())))
    play = Play(tmp_path / "store", inventory, Link(NewHosts())).to_its_end()
    assert play.failures == []
    if family.name == "cluster_base":
        # It opens every family's ports, so it stays, and must only leave the machines alone.
        hosts = family.describe(inventory).hosts.values()
        assert not any(host.people or host.storage or host.keeps_time or host.keeps_names for host in hosts)
        return
    said = "\n".join([*play.turns, *play.tasks, *play.link.summary]).lower().replace("srun hostname", "")
    titles = [step.title for step in family.steps(built.job().run)]
    assert [
        name for name in (family.name, getattr(family, "title", family.name), *titles) if name.lower() in said
    ] == []
