"""Who is told, and of what."""

import pytest
import yaml
from ansible_collections.muster.hpc.plugins.module_utils._core.activity import attendance
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine.inventory import ROLES_FOLDER
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.alertmanager import configuration
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.spec import Alerts
from stand_ins.inventory import inventory_of

GROUPS = {"slurm_controller": ["head"], "slurm_compute": ["c1"], "telemetry": ["watch"]}


@pytest.mark.parametrize("reason", ["new disks", "muster: drained", "muster: rolling, 3", "Reboot ASAP", "slow fan"])
def test_a_drain_that_an_admin_asked_for_is_attended(reason):
    assert attendance(reason) == "admin"


@pytest.mark.parametrize(
    "reason",
    [
        *("", "Not responding", "Low RealMemory (reported:1 < 100.00% of configured:9)", "Kill task failed (JobId=7)"),
        *("muster health: /data gives no answer", "muster: not ready: /data is not mounted", "NHC: check_fs_mount"),
        *("muster: failed verify: mpi", "Prolog error", "gres/gpu count reported lower than configured (1 < 2)"),
    ],
)
def test_a_health_checks_drain_and_slurms_own_are_news(reason):
    assert attendance(reason) == ""


@pytest.mark.parametrize(
    ("to", "kind"),
    [("a@example.org, b@example.org", "email"), ("https://x/y", "webhook"), ("https://hooks.slack.com/z", "slack")],
)
def test_one_variable_takes_addresses_or_a_webhook(to, kind):
    (receiver,) = yaml.safe_load(configuration(to, Alerts("", "relay:2525", "", 300)))["receivers"]
    assert to in receiver[f"{kind}_configs"][0].values()


@pytest.mark.parametrize("to", ["hush", "hush@example.org\nBcc: x@y", "https://hush/{{ .x }}"])
def test_a_bad_recipient_is_refused_and_not_shown(to):
    with pytest.raises(MusterError, match="telemetry_alerts_to of watch is no mail address") as refusal:
        FAMILY.describe(inventory_of(GROUPS, {"telemetry_alerts_to": to}))
    assert "hush" not in str(refusal.value)


def test_each_alert_says_what_to_do():
    rules = yaml.safe_load((ROLES_FOLDER / "telemetry/files/alerts.yml").read_text())["groups"][0]["rules"]
    # A message shows it only if all its alerts have the same words.
    assert all("{{" not in rule["annotations"]["action"] for rule in rules if "alert" in rule)
