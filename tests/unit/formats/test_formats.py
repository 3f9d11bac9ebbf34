"""Whatever an earlier release has stored still opens.

346cca7/ holds files as that commit wrote them. later/ holds the first file of each format or version that came after.
A sample is never rewritten: a new format or version gets a new one.
"""

import importlib
import json
import re
from functools import cache
from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core import stored
from ansible_collections.muster.hpc.plugins.module_utils._core.codec import Format, decode
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.hosts.spec import JOIN_FORMAT
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.settings import Settings
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.host import Health, SlurmHost
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import load_record

HERE = Path(__file__).parent
PLUGINS = HERE.parents[2] / "plugins"
# By the name of the format's constant. telemetry/test_history.py opens history.sql and accounting.json.
SAMPLES = {
    "BACKUPS_FORMAT": ["later/backups.json"],
    "BATCH_FORMAT": ["346cca7/batch.json", "later/batch.json"],
    "CACHE_FORMAT": ["346cca7/inventory-cache.json"],
    "CARE_MANIFEST_FORMAT": ["later/backup-pbs.json"],
    "CARE_RESTORING_FORMAT": ["later/pbs-restore.json"],
    "CATALOGUE_FORMAT": ["346cca7/apps.json"],
    "CHANGE_FORMAT": ["later/change.json"],
    "CHECKS_FORMAT": ["346cca7/health.json"],
    "CONFIG_FORMAT": ["346cca7/telemetry.json"],
    "CONNECTION_FORMAT": ["346cca7/connection-web.json", "346cca7/connection-desktop.json"],
    "ENDING_FORMAT": ["346cca7/ended.json"],
    "GRANTED_OBJECTS_FORMAT": ["later/granted.json"],
    "GRANTS_FORMAT": ["later/grants.json"],
    "JOIN_FORMAT": ["346cca7/join.json", "later/join.json"],
    "LAST_RESTORE_FORMAT": ["later/last-restore.json"],
    "LOGIN_FORMAT": ["later/login.json"],
    "MANIFEST_FORMAT": ["346cca7/backup-state.json", "346cca7/backup-database.json"],
    "MARK_FORMAT": ["346cca7/hpcpack-hold.json"],
    "MEMORY_FORMAT": ["346cca7/autoscale-memory.json"],
    "METADATA_FORMAT": ["346cca7/session.json"],
    "PARTITIONS_FORMAT": ["later/partitions.json"],
    "PEOPLE_FORMAT": ["later/people.json"],
    "PLACE_FORMAT": ["later/authority.json"],
    "PORTAL_FORMAT": ["later/portal.json"],
    "RECORD_FORMAT": ["346cca7/record.json"],
    "REGISTER_FORMAT": ["later/hosts.json"],
    "REMOVALS_FORMAT": ["346cca7/removals.json"],
    "RESTORING_FORMAT": ["later/restore-begun.json", "later/restore.json", "later/going-back.json"],
    "ROLLING_FORMAT": ["346cca7/rolling.json"],
    "SETTINGS_FORMAT": ["346cca7/autoscale.json"],
    "SLOTS_FORMAT": ["later/gridengine-slots.json"],
    "STOPPED_FORMAT": ["later/stopped.json"],
    "TOKEN_FORMAT": ["346cca7/token.json"],
    "UNFINISHED_FORMAT": ["later/unfinished.json"],
    "UPGRADE_FORMAT": ["346cca7/upgrade-finished.json", "346cca7/upgrade-unfinished.json"],
    "KEPT_PACKAGES_FORMAT": ["later/kept-packages.json"],
    "WAY_BACK_RECORD_FORMAT": ["later/way-back-record.json"],
    "WATCHED_FORMAT": ["later/ready.json"],
    "ASKED_NODES_FORMAT": ["later/ready-nodes.json"],
    "SEEN_FORMAT": ["later/ready-seen.json"],
    "SYNC_FORMAT": ["later/directory.json"],
    "SYNC_STATUS_FORMAT": ["later/directory-status.json"],
    "MEMBER_GRANTS_FORMAT": ["later/grants-of-directory.json"],
}


@cache
def formats():
    """Every constant of the library that holds a Format, by its name."""
    found = {}
    for path in sorted(PLUGINS.rglob("*.py")):
        for name in re.findall(r"^(\w+)(?:: .+)? = [\w.]*Format\b", path.read_text(), re.MULTILINE):
            dotted = ".".join(path.relative_to(PLUGINS).with_suffix("").parts)
            value = vars(importlib.import_module(f"ansible_collections.muster.hpc.plugins.{dotted}"))[name]
            assert isinstance(value, Format)
            assert found.setdefault(name, value) is value, f"Two formats are called {name}."
    return found


def as_far_as(sample, written):
    """What is written today, without the keys that came after the sample."""
    if isinstance(sample, dict) and isinstance(written, dict):
        return {key: as_far_as(sample[key], value) for key, value in written.items() if key in sample}
    if isinstance(sample, list) and isinstance(written, list) and len(sample) == len(written):
        return list(map(as_far_as, sample, written))
    return written


def read(sample):
    return json.loads((HERE / sample).read_text())


def test_every_version_of_every_format_has_a_sample():
    sampled = {name: {read(sample)["format"] for sample in samples} for name, samples in SAMPLES.items()}
    assert sampled == {name: set(range(1, form.version + 1)) for name, form in formats().items()}


@pytest.mark.parametrize(("name", "sample"), [(name, each) for name, samples in SAMPLES.items() for each in samples])
def test_a_sample_opens_and_keeps_every_key(name, sample):
    form = formats()[name]
    written = json.loads(stored.compact(form, stored.load(HERE / sample, form)))
    assert as_far_as(read(sample), written) == {**read(sample), "format": form.version}


@pytest.mark.parametrize(
    ("name", "sample", "keys"),
    [
        ("RESTORING_FORMAT", "later/restore-begun.json", {"next_id", "in_database"}),
        ("UPGRADE_FORMAT", "346cca7/upgrade-finished.json", {"to"}),
        ("CONNECTION_FORMAT", "346cca7/connection-web.json", {"vnc_port"}),
    ],
)
def test_a_key_whose_presence_tells_an_earlier_release_something_stays_absent(name, sample, keys):
    form = formats()[name]
    assert keys.isdisjoint(form.encode(stored.load(HERE / sample, form)))


def test_the_autoscaler_honours_every_key_of_its_old_settings():
    settings = Settings.of({k: v for k, v in read("346cca7/autoscale.json").items() if k != "include"}, "the sample")
    assert (settings.warnings, settings.timeout("idle_timeout", "htc")) == ((), 90.5)


def test_an_old_image_without_the_health_check_opens_as_one_without_it():
    image = read("346cca7/join.json")
    assert decode(SlurmHost, JOIN_FORMAT.decode(image, "it").member).health == Health(["/home"], {"/tmp": 100})
    image["member"]["health"] = {}
    assert decode(SlurmHost, JOIN_FORMAT.decode(image, "it").member).health is None


def test_a_record_opens_whose_gpu_type_was_given_as_a_number(tmp_path):
    record = read("346cca7/record.json")
    record["nodes"]["g01"]["gpus"][0]["type"] = 3090
    (tmp_path / "record.json").write_text(json.dumps(record))
    assert load_record(tmp_path).nodes["g01"].gpus[0].type == "3090"


def test_a_record_that_has_lost_its_nodes_is_not_an_empty_cluster(tmp_path):
    record = read("346cca7/record.json")
    del record["nodes"]
    (tmp_path / "record.json").write_text(json.dumps(record))
    with pytest.raises(MusterError, match=r"is damaged \(nodes is missing\)"):
        load_record(tmp_path)
