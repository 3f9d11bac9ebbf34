"""The rehearsal beside the two GPUs that test_5_gpus.py has given to c02."""

import pytest
from lab.rehearsals import Rehearsals, fates


@pytest.mark.each_version
@pytest.mark.usefixtures("library")
def test_a_lost_gpu_strands_the_job_that_needs_both_and_no_other(cluster):
    running = cluster.start_job("--job-name=running --gres=gpu:a100:1")
    submit = "sbatch --hold --mem=50 --output=/dev/null --wrap=true"
    cluster.user(f"{submit} --job-name=one --gpus=1; {submit} --job-name=both --gres=gpu:a100:2")
    fewer = [["slurm.conf", "gpu:a100:2", "gpu:a100:1"], ["gres.conf", r"\[0-1\]", "0"]]
    found = Rehearsals(cluster).of(*fewer)
    cluster.user("scancel --me --state=PENDING")
    cluster.finish_job(running)
    assert fates(found)["both"] == ("waits", "BadConstraints")
    assert "one" not in fates(found)
