import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care import upgrade_path

SUPPORTED = {
    "22.05": "20.11 21.08",
    "23.02": "21.08 22.05",
    "23.11": "22.05 23.02",
    "24.05": "23.02 23.11",
    "24.11": "23.02 23.11 24.05",
    "25.05": "23.11 24.05 24.11",
    "25.11": "24.05 24.11 25.05",
    "26.05": "24.11 25.05 25.11",
}


@pytest.mark.parametrize("to", SUPPORTED)
@pytest.mark.parametrize("old", ["20.11", "21.08", *SUPPORTED])
def test_exactly_the_jumps_that_slurm_supports_pass(old, to):
    if old in (to, *SUPPORTED[to].split()):
        upgrade_path.check_jump("head", f"{old}.3", to)
    else:
        with pytest.raises(MusterError, match="cannot go back" if old > to else "upgrades only from"):
            upgrade_path.check_jump("head", f"{old}.3", to)


def test_a_lower_patch_level_is_a_downgrade():
    with pytest.raises(MusterError, match="cannot go back"):
        upgrade_path.check_jump("head", "24.11.10", "24.11.9")


@pytest.mark.parametrize("text", ["24", "24.1", "24.12", "latest", "24.11; id"])
def test_a_target_that_is_no_release_is_refused(text):
    with pytest.raises(MusterError, match="no release of Slurm"):
        upgrade_path.checked_target(text)


def test_a_job_from_before_the_last_upgrade_keeps_its_slurmstepd_in_the_window():
    history = [(1000, "22.05.8")]
    upgrade_path.check_running_steps({"7": 999}, history, "23.11")
    upgrade_path.check_running_steps({"8": 1001}, history, "24.11")
    with pytest.raises(MusterError, match=r"job 7 started under Slurm 22\.05\.8"):
        upgrade_path.check_running_steps({"7": 999, "8": 1001}, history, "24.11")
