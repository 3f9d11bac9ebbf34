"""Where the timer's backups go, and which ones stay."""

import io

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core import stored
from ansible_collections.muster.hpc.plugins.module_utils._core.codec import encode
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.files import digest
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.converging import keep_looks
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.run import Run
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.store import Store
from ansible_collections.muster.hpc.plugins.module_utils._engine.visit import Look
from ansible_collections.muster.hpc.plugins.module_utils._families.care.names import automatic_in, backups_in, expire
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.backup import (
    MANIFEST_FORMAT,
    PartManifest,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm_backups import copying, keeping, making
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm_backups.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm_backups.spec import KeyFacts, Policy
from stand_ins.inventory import inventory_of

POLICY = Policy(every_hours=24, keep=2, megabytes=3)


def day(number):
    return f"203001{number:02}T000000Z"


def copy_of(name, content, claimed=None):
    manifest = stored.compact(MANIFEST_FORMAT, PartManifest(digest(claimed or content), "24.11.5"))
    return io.BytesIO(f"{name} state\n{manifest}\n".encode() + content)


def by_hand(folder, name):
    (folder / name).mkdir()
    (folder / name / "state.json").write_text("{}")


def copy_hosts(**groups):
    variables = {"slurm_backup_copy_to": groups.pop("named", None)}
    spec = FAMILY.describe(inventory_of({"slurm_controller": ["head"], "slurm_compute": ["c1"], **groups}, variables))
    return {name: host.copy_host for name, host in spec.hosts.items() if host.parts}


def test_a_copy_goes_only_where_no_user_does():
    assert copy_hosts(slurm_database=["db"]) == {"head": "db", "db": "head"}
    assert copy_hosts(slurm_database=["db"], slurm_login=["head"], telemetry=["watch"]) == {"head": "db", "db": "watch"}
    assert copy_hosts(slurm_database=["head"], slurm_login=["login"], telemetry=["login"]) == {"head": ""}
    assert copy_hosts(slurm_database=["db"], named="None") == {"head": "", "db": ""}
    with pytest.raises(MusterError, match="Did you mean watch"):
        copy_hosts(telemetry=["watch"], named="wach")


@pytest.mark.parametrize(
    ("began", "alive", "keeper"),
    [
        pytest.param(["head", "head2", "watch"], ["head", "head2", "watch"], "head2", id="it came through"),
        pytest.param(["head", "head2", "watch"], ["head", "watch"], "watch", id="it failed"),
        pytest.param(["head", "watch"], ["head", "watch"], "head2", id="it is outside the limit"),
    ],
)
def test_copies_stay_with_the_old_keeper_if_the_new_one_fails(tmp_path, began, alive, keeper):
    before = {"slurm_controller": ["head"], "slurm_compute": ["c1"], "telemetry": ["watch"]}
    run = Run(inventory_of({**before, "slurm_controller": ["head", "head2"]}), Store(tmp_path), None, None, alive)
    run.store.put(began, "began")
    run.describe([FAMILY])
    for name, host in FAMILY.describe(inventory_of(before)).hosts.items():
        keep_looks(run, name, {FAMILY: Look(facts=encode(KeyFacts(settled=host)))}, (0, 0))

    head, watch = (FAMILY.sent_to(run, name)[1] for name in ("head", "watch"))
    assert (head.copy_host, head.copy_address) == (keeper, keeper)
    assert watch.senders == (["head"] if keeper == "watch" else [])


def test_neither_kind_of_backup_pushes_out_the_other(tmp_path):
    by_hand(tmp_path, day(1))
    for number in (2, 3, 4):
        copying.receive(copy_of(day(number), b"x"), POLICY, tmp_path)
    assert backups_in(tmp_path, "state") == [day(1), day(3), day(4)]
    by_hand(tmp_path, day(5))
    expire(tmp_path, "state", "state.tar.gz", keep=1)
    assert backups_in(tmp_path, "state") == [day(3), day(4), day(5)]


def test_the_oldest_go_when_they_take_too_much(tmp_path):
    for number in (1, 2):
        copying.receive(copy_of(day(number), bytes(2 << 20)), POLICY, tmp_path)
    assert automatic_in(tmp_path, "state") == [day(2)]


@pytest.mark.parametrize(
    ("copy", "words"),
    [
        (lambda: copy_of(day(2), bytes(4 << 20)), "room for 3 MB"),
        (lambda: copy_of(day(2), b"cut", claimed=b"cut short"), "damaged"),
        (lambda: copy_of("../../etc", b"x"), "takes only a copy"),
    ],
)
def test_one_that_is_too_large_or_bad_leaves_nothing_and_removes_nothing(tmp_path, copy, words):
    copying.receive(copy_of(day(1), b"x"), POLICY, tmp_path)
    with pytest.raises(MusterError, match=words):
        copying.receive(copy(), POLICY, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [day(1)]


def test_nothing_is_written_into_the_disks_reserve(tmp_path, monkeypatch):
    monkeypatch.setattr(keeping, "spare_bytes", lambda folder: 0)
    with pytest.raises(MusterError, match="room for 0 MB"):
        copying.receive(copy_of(day(1), b"x"), POLICY, tmp_path)


def test_on_two_hosts_the_dump_gets_the_states_name_an_hour_later():
    split, midnight = Policy(24, 7, 9, is_split=True), 1893542400
    names = [making.period_name(part, split, midnight + at) for at in (3600, 3900) for part in ("state", "database")]
    assert names == [day(2), day(1), day(2), day(2)]
