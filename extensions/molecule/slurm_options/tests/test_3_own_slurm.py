"""A Slurm that the site put under a prefix, with a copy of the files on each host, and the site's database server."""

from lab.cluster import eventually

# Debian's build, with its programs moved to where only the prefix leads.
UNDER_PREFIX = """set -e; mkdir -p /opt/slurm/bin /opt/slurm/sbin /opt/slurm/lib
find /usr/sbin -regextype egrep -regex '.*/slurm(ctld|d|dbd|restd)' -exec mv {} /opt/slurm/sbin ';'
mv $(dpkg --listfiles slurm-client | grep ^/usr/bin/.) /opt/slurm/bin
ln -s /usr/lib/*/slurm-wlm /opt/slurm/lib/slurm"""
SITE_DATABASE = """set -e
printf '[mysqld]\\nbind-address=0.0.0.0\\n' > /etc/mysql/mariadb.conf.d/99-site.cnf; systemctl restart mariadb
mariadb -e "CREATE DATABASE slurm_acct_db; GRANT ALL ON slurm_acct_db.* TO slurm IDENTIFIED BY 'the sites own'" """


def as_user(cluster, command):
    return cluster.user(f"bash --login -c '{command}'", name="head")


def test_a_cluster_without_accounting_runs_from_the_prefix(cluster):
    cluster.lab.discard("head")
    hosts = {
        "head": {"groups": ["slurm_controller", "slurm_rest"], "preinstalled": "head"},
        "c01": {"groups": ["slurm_compute"], "preinstalled": "node"},
        "db": {"groups": [], "preinstalled": "mariadb"},
    }
    cluster.lab.add("trixie", hosts)
    cluster.variables = {"slurm_prefix": "/opt/slurm", "slurm_conf_dir": "/etc/slurm", "slurm_configless": False}
    assert cluster.site().refused("Slurm's scontrol is not in /opt/slurm/bin").changed == set()
    for name in ("head", "c01"):
        cluster.root(name, UNDER_PREFIX)
    cluster.root("head", "systemctl enable --now nginx")
    sites_server = cluster.root("head", "systemctl show -p MainPID,UnitFileState nginx")

    cluster.site().succeeded()

    assert as_user(cluster, "srun hostname") == "c01"
    assert cluster.root("c01", "cat /etc/slurm/slurm.conf") == cluster.root("head", "cat /etc/slurm/slurm.conf")
    assert cluster.host("head").service("slurmrestd").is_running
    assert cluster.root("head", "systemctl show -p MainPID,UnitFileState nginx") == sites_server
    assert not cluster.host("db").package("munge").is_installed


def test_accounting_is_added_on_the_sites_own_server(cluster):
    cluster.root("db", SITE_DATABASE)
    cluster.variables |= {"slurm_dbd_conf": {"StorageHost": "db"}, "slurm_database_password": "the sites own"}
    groups = {"slurm_database": ["head"]}
    # As Debian's installer leaves it.
    cluster.root("head", "echo 127.0.1.1 head >> /etc/hosts")
    cluster.site("--limit=head", groups=groups).refused("server db has innodb_snapshot_isolation=ON")
    cluster.root("db", "mariadb -e 'SET GLOBAL innodb_snapshot_isolation=OFF'")

    cluster.site(groups=groups).succeeded()

    as_user(cluster, "srun true")
    eventually(lambda: "COMPLETED" in as_user(cluster, "sacct --noheader -X --format=State"))
    assert not cluster.host("head").service("mariadb").is_running
    assert "CLUSTER: cluster" in cluster.user("bash --login -c 'squeue -M cluster'", name="c01")
    assert cluster.site(groups=groups).succeeded().changed == set()


def test_scontrol_reboot_reboots_the_node(cluster):
    """A container then stops. `make vm` sees a machine come back."""
    cluster.root("head", "/opt/slurm/bin/scontrol reboot c01")
    eventually(lambda: not cluster.lab.is_running("c01"))
