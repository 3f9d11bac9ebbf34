"""The playbook rolling, while c01 stays busy."""

from concurrent.futures import ThreadPoolExecutor

from lab.cluster import eventually, kill_when

OUT = "sinfo --Node --noheader --partition=batch --states=drain --format='%N %E'"


def turns(cluster):
    return {name: cluster.root(name, "cat /root/turns; true").splitlines() for name in ("c01", "c02", "c03")}


def test_empty_nodes_go_first_within_the_cap_and_an_interrupted_run_is_taken_up(cluster):
    tasks = cluster.write([{"ansible.builtin.shell": f"{OUT} >> /root/turns"}])
    job = cluster.start_job("-w c02")
    rolling = {"nodes": "c[02-03]", "task_file": tasks, "max_out": 1}

    kill_when(cluster.command("rolling", **rolling), lambda: "c02 muster: rolling, waiting" in cluster.user(OUT))
    assert turns(cluster) == {"c01": [], "c02": [], "c03": ["c03 muster: rolling, in its turn"]}
    cluster.finish_job(job)
    assert "c03 had its turn in an earlier run" in cluster.playbook("rolling", **rolling).succeeded().text

    assert turns(cluster) == {
        "c01": [],
        "c02": ["c02 muster: rolling, in its turn"],
        "c03": ["c03 muster: rolling, in its turn"],
    }
    assert cluster.user(OUT) == ""


def test_it_stops_at_a_failure_and_keeps_someone_elses_drain(cluster):
    cluster.root("head", "scontrol update NodeName=c02 State=DRAIN Reason=fan")
    tasks = cluster.write([{"ansible.builtin.fail": {}, "when": "inventory_hostname == 'c03'"}])

    run = cluster.playbook("rolling", nodes="slurm_compute", task_file=tasks, max_out="100%")

    run.refused("c03 failed, which reaches max_failures", "c01 had no turn")
    assert cluster.user(OUT).splitlines() == ["c02 fan", "c03 muster: rolling, failed"]
    cluster.root("head", "scontrol update NodeName=c02 State=RESUME")


def test_a_node_a_login_node_and_both_controllers_reboot_one_after_another(cluster):
    hosts, rebooted = ["c03", "login1", "head2", "head"], []
    with ThreadPoolExecutor() as pool:
        run = pool.submit(cluster.playbook, "rolling", nodes=",".join(reversed(hosts)), reboot=True)

        def power_on_again():
            """A container that reboots only stops."""
            for name in (name for name in hosts if not cluster.lab.is_running(name)):
                rebooted.append(name)
                cluster.lab.boot(name)
            return run.done()

        eventually(power_on_again, 1200)
    run.result().succeeded()
    assert rebooted == hosts
    assert cluster.user(OUT) == ""


def test_the_backup_controller_takes_over_and_runs_a_job(cluster):
    cluster.root("head", "systemctl kill --signal=KILL slurmctld; systemctl stop slurmctld")
    eventually(lambda: cluster.lab.ssh("login1", "squeue", user="researcher").returncode == 0, 180)
    assert cluster.user("srun -w c02 --mem=50 hostname") == "c02"
    cluster.site("--limit", "head").succeeded()
    assert cluster.user("scontrol ping").count("is UP") == 2
