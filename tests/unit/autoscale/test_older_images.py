"""A VM's image and the head that answers it may be of different releases."""

from dataclasses import asdict

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.hosts import key_server
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import imaging
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.host import SlurmHost
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.live import Live

FIRST_LIVE = """clock version running slurm_ids key_digests state_folder state_witness controller_addresses settings
files slurm_conf_digest slurmd_generation nodes removed devices"""
FIRST_MEMBER = """name parts node_name primary controller_addresses slurm_user ids configless confinement prefix
conf_dir package_source packages repository scripts autodetect required_files required_mounts rest_listen
own_database_server database_log includes hold_packages health ansible_user pam_admins"""
# The first images have a default for each.
NO_LONGER_SENT = {"clock", "ansible_user"}
TODAY = {"live": asdict(Live(version="24.11.5")), "member": asdict(SlurmHost("image", ["compute"], primary="head"))}
LATER = {part: {**values, "added_later": 1} for part, values in TODAY.items()}


@pytest.mark.parametrize("reads", [None, "live", {"live": 7}])
def test_an_image_that_does_not_say_what_it_reads_gets_only_the_first_releases_fields(reads):
    answer = key_server.readable(LATER, reads)
    assert set(answer["live"]) == set(FIRST_LIVE.split()) - NO_LONGER_SENT
    assert set(answer["member"]) == set(FIRST_MEMBER.split()) - NO_LONGER_SENT


def test_a_current_image_gets_every_field_that_it_reads():
    assert key_server.readable(LATER, imaging.READS) == TODAY


def test_an_image_skips_a_field_that_it_does_not_know():
    member, live = imaging.read_answer(LATER, {"parts": ["compute"]}, "htc-1")
    assert (member.node_name, member.primary, live.version) == ("htc-1", "head", "24.11.5")
