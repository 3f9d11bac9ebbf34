from stand_ins.burst import Burst


def test_a_job_starts_on_a_vm_whose_mom_answers_after_the_join_and_a_dry_run_starts_none(tmp_path):
    burst = Burst(tmp_path, {"htc": {"maxCount": 1}})
    job = burst.server.jobs[burst.submit()]
    burst.cycles()
    burst.broken = {vm["NodeId"] for vm in burst.live.values()}
    assert "join" in dict(burst.cycles(8))
    burst.broken = set()
    burst.pass_time()
    burst.scaler().cycle(dry_run=True)
    burst.pass_time()
    assert "node" not in job
    burst.cycles()
    burst.pass_time()
    assert "node" in job
