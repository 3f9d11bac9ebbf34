"""What a family gets for one folder and one line in the registry."""

import shutil
from pathlib import Path

import pytest
from lab.cluster import Run, commit_a_copy


@pytest.fixture(scope="module", name="run")
def playbook_of_a_copy_with_the_family(cluster, tmp_path_factory):
    copy = commit_a_copy(tmp_path_factory.mktemp("copy"))
    families = copy / "plugins/module_utils/_families"
    shutil.copytree(Path(__file__).parents[1] / "motd", families / "motd")
    registry = families / "registry.py"
    registry.write_text(registry.read_text().replace("NAMES = (\n", 'NAMES = (\n    "motd",\n'))

    def run(playbook, *arguments, **variables):
        inventory = cluster.inventory(variables, groups={"motd": ["c01"]})
        return Run.of(["ansible-playbook", *inventory, playbook, "--limit=c01", *arguments], cwd=copy)

    return run


def test_its_variables_are_checked_before_any_host_is_contacted(run):
    assert "Look at each host" not in run("site.yml", motd_txt="Hello").refused("Did you mean motd_text?").output
    run("site.yml", motd_text=["Hello"]).refused("motd_text of c01 is ['Hello']")


def test_check_mode_shows_its_file_and_its_firewall_rule_and_makes_neither(cluster, run):
    preview = run("site.yml", "--check", "--diff", motd_text="Hello").succeeded()
    assert "+Hello" in preview.output
    assert "open in firewalld 1717/tcp" in preview.summary
    assert not cluster.host("c01").file("/etc/greeting").exists
    assert "1717" not in cluster.root("c01", "firewall-cmd --list-rich-rules")


def test_its_tag_limits_what_is_changed_and_the_summary_names_what_is_left(cluster, run):
    tagged = run("site.yml", "--tags=motd").succeeded()
    assert cluster.root("c01", "cat /etc/greeting") == "Welcome"
    assert "1717" not in cluster.root("c01", "firewall-cmd --list-rich-rules")
    assert "Run it with --tags cluster_base too: c01" in tagged.summary
    run("site.yml", "--tags=motd", slurm_cluster_name="theirs").refused("ClusterName would change")


def test_doctor_names_its_drift_and_a_run_repairs_that_and_opens_its_port(cluster, run):
    cluster.root("c01", "echo edited > /etc/greeting")
    run("playbooks/doctor.yml").refused(
        "c01: /etc/greeting is not as the inventory says", "firewalld blocks port 1717/tcp"
    )
    assert "/etc/greeting" in run("site.yml").succeeded().summary
    assert cluster.root("c01", "cat /etc/greeting") == "Welcome"
    assert 'port="1717"' in cluster.root("c01", "firewall-cmd --list-rich-rules")
