"""Prometheus and the history agree with Slurm's own commands."""

import json
import re
import subprocess
import time
from collections import Counter
from functools import partial

import pytest
from lab.cluster import eventually
from lab.hosts import CHECKOUT

SCRIPT_NAME, FORMULA_NAME = "<script>document.title='ran'</script>", "=1+1"


def test_site_yml_builds_it_and_a_rerun_changes_nothing_with_one_module_call_on_a_node(cluster, monitor):
    cluster.install_stand_in("c02", "nvidia_smi.py", "/usr/local/bin/nvidia-smi")
    cluster.root("c02", "ln -sf /dev/null /dev/nvidia0; ln -sf /dev/zero /dev/nvidia1")
    cluster.install_stand_in("c02", "nvml.py", "/opt/muster-on-nvml")
    started = "[Service]\nExecStart=\nExecStart=/opt/muster-on-nvml gpus --node=c02 --seconds=2\n"
    cluster.put("c02", "/etc/systemd/system/muster-gpus.service.d/lab.conf", started)
    monitor.root("mkdir -p /etc/grafana/provisioning")
    assert cluster.site("--check", "--diff").succeeded().changed == set(cluster.lab.hosts)
    cluster.site().succeeded()
    rerun = cluster.site("-vvv").succeeded()
    assert (rerun.changed, rerun.module_calls("c01")) == (set(), 1)
    monitor.comes_to(dict.fromkeys(["", *cluster.lab.hosts], 1), "up", "node")


def test_the_collector_has_no_key_and_its_login_can_only_ask_for_its_own_token(cluster, monitor):
    assert not cluster.host("watch").package("munge").is_installed
    assert monitor.root("ps -o user:20= -p $(systemctl show -P MainPID muster-collect-slurm)") == "muster-telemetry"
    ssh = "ssh -T -i /etc/muster/telemetry/token_key -o StrictHostKeyChecking=no muster-telemetry@head"
    assert re.fullmatch(r"SLURM_JWT=\S+", monitor.root(f"{ssh} 'touch /tmp/ran; scontrol token username=root'"))
    assert not cluster.host("head").file("/tmp/ran").exists
    assert "eyJ" not in monitor.root("journalctl --no-pager --unit=muster-collect-slurm")


@pytest.fixture(scope="module", name="jobs")
def busy_cluster(cluster):
    jobs = {
        "c01": cluster.start_job(f'-w c01 -J "{SCRIPT_NAME}"'),
        "c02": cluster.start_job(f"-p gpu --gres=gpu:a100:1 -J {FORMULA_NAME}"),
    }
    cluster.root("head", "scontrol update NodeName=c01 State=DRAIN Reason='<b>bad</b> DIMM'")
    pending = [
        cluster.user(f"sbatch --parsable --mem=50 --output=/dev/null {options} --wrap true")
        for options in (
            "-p all,gpu -c 2 --array=1-50%3",
            f"--hold --array={','.join(map(str, range(1, 200, 7)))},300",
        )
    ]
    yield jobs
    cluster.user(f"scancel {' '.join(pending)}")
    for job in jobs.values():
        cluster.finish_job(job)
    cluster.root("head", "scontrol update NodeName=c01 State=RESUME")


def counted(cluster, command):
    return dict(Counter(cluster.root("head", command).splitlines()))


@pytest.mark.usefixtures("jobs")
def test_figures_equal_those_of_sinfo_and_squeue(cluster, monitor):
    squeue = "squeue -r --noheader --format"
    by_state = counted(cluster, f"{squeue}=%T | tr A-Z a-z")
    assert by_state == {"running": 2, "pending": 80}
    monitor.comes_to(by_state, "muster_jobs", "state")
    monitor.comes_to(counted(cluster, f"{squeue}='%u %T' | tr A-Z a-z"), "muster_user_jobs", "user", "state")
    eventually(lambda: "None" not in counted(cluster, f"{squeue}=%r -t PD"))
    reasons = counted(cluster, f"{squeue}=%r -t PD | sed 's/^Nodes required.*/Nodes/; s/[, ].*//'")
    assert sum(monitor.figures("muster_pending_jobs", "reason").values()) == sum(reasons.values())
    assert monitor.figures("muster_pending_jobs", "reason")["JobHeldUser"] == reasons["JobHeldUser"]
    for partition in ("all", "gpu"):
        only = f'{{partition="{partition}"}}'
        own = counted(cluster, f"{squeue}=%T -p {partition} | tr A-Z a-z")
        monitor.comes_to(own, f"muster_partition_jobs{only}", "state")
        states = counted(cluster, f"sinfo -N --noheader -p {partition} --format=%T")
        monitor.comes_to(states, f"muster_partition_nodes{only}", "state")
        cpus = cluster.root("head", f"sinfo --noheader -p {partition} --format=%C").split("/")
        shares = {name: int(n) for name, n in zip(("allocated", "idle", "unavailable"), cpus) if int(n)}
        monitor.comes_to(shares, f"muster_partition_cpus{only}", "state")
    assert "gpu:a100:1(" in cluster.root("head", "sinfo --noheader -n c02 --Format=GresUsed:60")
    monitor.comes_to({"a100 allocated": 1, "a100 idle": 1}, "muster_gpus", "type", "state")
    monitor.comes_to({"c01 <b>bad</b> DIMM": 1}, "muster_node_unavailable_info", "node", "reason")


def test_the_history_names_each_nodes_jobs(monitor, jobs):
    for node, job in jobs.items():
        assert [row["job"] for row in eventually(lambda node=node: monitor.history(f"node {node} --at now"))] == [job]
        assert monitor.history(f"node {node} --at 1h") == []
    (stretch,) = monitor.history("trouble")
    assert (stretch["node"], stretch["state"], stretch["jobs"]) == ("c01", "draining", jobs["c01"])
    (row,) = monitor.history(f"job {jobs['c02']}")
    assert (row["node"], row["samples"] > 0, row["peak_load"] >= 0) == ("c02", True, True)
    (usage,) = monitor.history("usage --by user")
    assert (usage["user"], usage["jobs"], usage["gpu_hours"] > 0) == ("researcher", 2, True)


@pytest.mark.usefixtures("jobs")
def test_promtool_passes_the_metrics_the_rules_and_their_tests(cluster, monitor):
    cluster.put("watch", "/tmp/metrics", monitor.fetch(9341, "/metrics") + "\n")
    monitor.root("promtool check metrics < /tmp/metrics && promtool check config /etc/muster/prometheus/prometheus.yml")
    cases = (CHECKOUT / "extensions/molecule/telemetry/alert_cases.yml").read_text()
    cluster.put("watch", "/tmp/cases.yml", cases)
    monitor.root("sed 's/for: 20s/for: 5m/' /etc/muster/prometheus/alerts.yml > /tmp/alerts.yml")
    assert "SUCCESS" in monitor.root("promtool test rules /tmp/cases.yml")
    rules = json.loads(monitor.fetch(9090, "/api/v1/rules"))["data"]["groups"][0]["rules"]
    served = monitor.root("cat /tmp/metrics")
    # Those that node exporter serves are shown by the tests of alerts.
    for rule in (each for each in rules if each["type"] == "alerting"):
        assert rule["name"] in cases
        for name in re.findall(r"muster_(?!window|backup)\w+", rule["query"]):
            if f"# TYPE {name} " not in served:
                eventually(partial(monitor.series, name))


@pytest.mark.usefixtures("jobs")
def test_every_query_of_the_provisioned_dashboard_has_data(monitor):
    assert "/etc/muster/grafana" in monitor.root("cat /etc/grafana/provisioning/dashboards/muster.yml")
    panels = json.loads(monitor.root("cat /etc/muster/grafana/muster.json"))["panels"]
    assert len(panels) > 10
    for panel in panels:
        print(panel["title"])
        eventually(partial(monitor.series, panel["targets"][0]["expr"].replace("$cluster", "cluster")))


def test_scrapes_cause_no_poll(monitor):
    def polls():
        return float(re.search(r"^muster_collector_polls_total (\S+)", monitor.fetch(9341, "/metrics"), re.M)[1])

    started, before = time.monotonic(), polls()
    monitor.fetch(9341, "/metrics", times=100)
    assert polls() - before <= (time.monotonic() - started) / 2 + 2


@pytest.mark.usefixtures("jobs")
def test_job_names_stay_text_in_a_browser_and_in_a_spreadsheet(monitor, tmp_path):
    (tmp_path / "report.html").write_text(monitor.root("muster report --since 10m"))
    browser = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile", "--dump-dom"]
    browser += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    page = subprocess.run([*browser, tmp_path / "report.html"], capture_output=True, text=True, timeout=120, check=True)
    assert "<title>Cluster cluster</title>" in page.stdout
    assert "<td>&lt;script&gt;document.title='ran'&lt;/script&gt;</td>" in page.stdout
    assert page.stdout.count("<svg") >= 4
    assert not re.search(r"<script|<b>bad|\b(src|href)=", page.stdout)

    (tmp_path / "jobs.csv").write_text(monitor.root("muster history node c02 --format csv") + "\n")
    subprocess.run(["ssconvert", "--recalc", tmp_path / "jobs.csv", tmp_path / "shown.csv"], timeout=120, check=True)
    assert FORMULA_NAME in (tmp_path / "shown.csv").read_text()
