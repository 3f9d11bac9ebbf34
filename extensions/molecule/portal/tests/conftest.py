import pytest
from lab.hosts import CHECKOUT
from lab.portal import add_user, browser_for


@pytest.fixture(scope="session", autouse=True)
def people(cluster):
    cluster.login = "head"
    cluster.variables |= {
        "portal_name": "head",
        "portal_upload_megabytes": 50,
        "certificates_names": [cluster.lab.hosts["head"]["address"]],
        "apps_catalogue": str(CHECKOUT / "extensions/molecule/apps/catalogue"),
        "slurm_conf": {"SlurmdParameters": "config_overrides"},
        "slurm_node_conf": {"CPUs": 8},
        "slurm_partitions": {"batch": {"Default": True, "MaxTime": "12:00:00"}, "staff": {"AllowAccounts": "staff"}},
        "slurm_accounts": {
            "accounts": {
                "physics": {"users": ["researcher", "keyholder"], "MaxTRESPerJob": "cpu=4", "GrpTRESMins": "cpu=60000"},
                "staff": {"users": ["mallory"]},
            }
        },
    }
    for name, uid in (("researcher", 1001), ("mallory", 1002)):
        add_user(cluster, name, uid)
    add_user(cluster, "keyholder", 1003, password="")
    cluster.root("head", "chmod 700 /home/researcher /home/mallory")


@pytest.fixture(scope="session", name="window")
def new_window(cluster):
    with browser_for(cluster) as window:
        yield window


@pytest.fixture(scope="session", name="page")
def researchers_window(window):
    return window()
