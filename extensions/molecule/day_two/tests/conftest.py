import pytest
from lab.by_hand import build_by_hand

# It lets the lasting jobs finish.
LAST_TEST = "test_at_last_every_job_has_completed_once"


@pytest.fixture(scope="session", name="lasting", autouse=True)
def jobs_that_outlast_every_change(cluster):
    """One job that runs on c01, and one that waits for it."""
    build_by_hand(cluster)
    running = cluster.start_job("-w c01")
    return running, cluster.user(f"sbatch --parsable --mem=50 --output=/dev/null -d afterok:{running} --wrap true")


@pytest.fixture(autouse=True)
def lasting_jobs_survive_each_test(request, cluster, lasting):
    yield
    if request.node.name != LAST_TEST:
        shown = cluster.user(f"squeue --noheader --sort=i --jobs={','.join(lasting)} --Format=State,RestartCnt")
        assert shown.split() == ["RUNNING", "0", "PENDING", "0"]
