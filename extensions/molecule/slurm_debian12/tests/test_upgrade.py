import pytest


@pytest.mark.each_version
def test_the_jump_from_22_05_to_24_11_is_refused(cluster):
    run = cluster.playbook("upgrade", upgrade_to="24.11")
    assert (
        run.refused("head has Slurm 22.05", "24.11 upgrades only from 23.02", "Upgrade to 23.11 first").changed == set()
    )
