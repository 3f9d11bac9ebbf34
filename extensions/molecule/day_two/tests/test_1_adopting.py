"""From a cluster set up by hand to one on Muster's defaults, with more hosts."""

import re

from lab.cluster import Run

MOVING = re.compile(r"(Configuration data as of|BOOT_TIME|HASH_VAL|NEXT_JOB_ID).*")
NODE_DEFINITIONS = "sinfo --Node --noheader --format='%N %c %z %m %w %f %G %P %l %o %n'"


def as_it_runs(cluster):
    return MOVING.sub("", cluster.root("head", f"scontrol show config; scontrol show partitions; {NODE_DEFINITIONS}"))


def test_a_cluster_set_up_by_hand_is_adopted_with_no_difference(cluster, tmp_path):
    cluster.site().refused("Take it over with the playbook adopt")
    before, key = as_it_runs(cluster), cluster.host("c01").file("/etc/munge/munge.key").sha256sum
    folder = tmp_path / "physics cluster"

    adopting = cluster.playbook("adopt", "-vv", adopt_to=folder).succeeded()

    assert "The database server of head stays yours" in adopting.text
    assert "typed-by-hand" not in adopting.output + "".join(path.read_text() for path in folder.rglob("*.*"))
    site = ["ansible-playbook", "-i", folder / "hosts.yml", "site.yml"]
    Run.of([*site, "--limit", "head,c02"]).succeeded()
    Run.of(site).succeeded()
    assert as_it_runs(cluster) == before
    assert Run.of(site).succeeded().changed == set()
    assert cluster.host("c01").file("/etc/munge/munge.key").sha256sum == key
    assert "typed-by-hand" in cluster.root("head", "cat /etc/slurm/slurmdbd.conf")
    assert cluster.user("srun -w c02 --mem=50 hostname") == "c02"


def test_an_image_has_the_packages_and_no_daemon_or_key(cluster):
    new = {"c03": {"groups": ["slurm_compute"]}, "head2": {"groups": ["slurm_controller"], "shared": "/shared"}}
    cluster.lab.add("trixie", new)

    run = cluster.playbook("image", "--limit", "c01,c03,head2").refused("c01 runs Slurm, and would lose its munge key")

    assert run.failed == {"c01"}
    for name, daemon in (("c03", "slurmd"), ("head2", "slurmctld")):
        assert daemon in cluster.root(name, "apt-mark showhold").split()
        assert (
            cluster.root(name, f"systemctl is-enabled munge {daemon}; pgrep 'munged|slurm'; true")
            == "disabled\ndisabled"
        )
        assert cluster.root(name, "find /etc /var/lib /var/spool -type f -name '*.key'") == ""


def test_the_imaged_hosts_join_as_the_cluster_moves_to_musters_defaults(cluster):
    cluster.variables |= {
        "slurm_conf": {"StateSaveLocation": "/shared/state", "SlurmctldTimeout": 20},
        "slurm_backup_folder": "/shared/backups",
    }
    cluster.site(variables={"cluster_allow_removals": True}).succeeded()
    assert cluster.user("srun -w c02,c03 --mem=50 hostname | sort").split() == ["c02", "c03"]
    assert cluster.user("scontrol ping").count("is UP") == 2
