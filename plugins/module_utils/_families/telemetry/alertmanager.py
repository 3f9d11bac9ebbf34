"""The Alertmanager that takes Prometheus's alerts to a person."""

from __future__ import annotations

import re
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..._core.errors import MusterError
from ..._core.files import digest, read_text
from ..._core.records import dataclass
from ..._core.runner import SYSTEM_PATH
from ..._engine.machine import Machine
from ..._engine.outcome import Change
from ..._engine.resources.base import HEADER, Comparison, Difference, Resource, Turn
from ..._engine.resources.files import Unwanted, write
from ..._engine.resources.services import UNIT_FOLDER, Service, unit
from ..._host.network import endpoint
from .services import CONFINED, READS_THE_KEY, RESTARTED, WEB_CONFIG, WITHOUT_PRIVILEGES, as_json
from .spec import Alerts

NAME, PORT, SECRET = "prometheus-alertmanager", 9093, "alerts_to"
_CONF = "/etc/muster/prometheus/alertmanager.yml"
_ADDRESS = re.compile(r"[\w.+=-]+@[\w.-]+", re.ASCII)
_SUBJECT = (
    "{{ .CommonLabels.cluster }}: {{ (index .Alerts.Firing 0).Annotations.summary }}"
    "{{ if gt (len .Alerts.Firing) 1 }} ({{ len .Alerts.Firing }} like this){{ end }}"
)
_BODY = "{{ range .Alerts.Firing }}{{ .Annotations.summary }}\n{{ end }}\nWhat to do: {{ .CommonAnnotations.action }}\n"


def check_recipient(to: str, where: str) -> None:
    """The value is never shown, since a webhook's address is its password."""
    if re.fullmatch(r"https?://[^\s{}]+", to):
        return
    if not all(_ADDRESS.fullmatch(each.strip()) for each in to.split(",")):
        raise MusterError(f"{where} is no mail address and no webhook. Give name@example.org, or https://host/path.")


def configuration(to: str, alerts: Alerts) -> str:
    # Nodes that fail together are noticed within one round of the scheduler's pings, and so make one message.
    grouping = {"group_by": ["alertname", "cluster"], "group_wait": f"{alerts.delay * 2 // 5}s"}
    settings = {
        "route": {"receiver": "admins", **grouping, "group_interval": "15m", "repeat_interval": "24h"},
        "receivers": [{"name": "admins", **_receiver(to, alerts)}],
        "inhibit_rules": [
            {
                "source_matchers": ["alertname=MusterControllerUnreachable"],
                "target_matchers": ['alertname=~"MusterDataStale|MusterHistoryFailing"'],
                "equal": ["cluster"],
            }
        ],
    }
    return f"{HEADER}{_stamp(alerts)}{as_json(settings)}"


def _receiver(to: str, alerts: Alerts) -> dict[str, Any]:
    if urlsplit(to).hostname == "hooks.slack.com":
        return {"slack_configs": [{"api_url": to, "title": _SUBJECT, "text": _BODY}]}
    if "://" in to:
        return {"webhook_configs": [{"url": to}]}
    server, here = urlsplit(f"//{alerts.mail_server or 'localhost'}"), socket.getfqdn()
    mail = {"to": to, "from": alerts.sender or f"muster@{here}", "hello": here, "headers": {"Subject": _SUBJECT}}
    # The same relay as for the jobs' mail, which takes it with no login.
    relay = {"smarthost": endpoint(server.hostname or "", server.port or 25), "require_tls": False}
    return {"email_configs": [{**mail, **relay, "text": _BODY, "html": ""}]}


def _stamp(alerts: Alerts) -> str:
    return f"# {digest(repr((alerts, _SUBJECT, _BODY)).encode())}\n"


@dataclass(frozen=True)
class Configuration(Resource):
    """It holds the recipient, so it is compared by a digest of what it is made from, and has no diff."""

    alerts: Alerts
    turn = Turn.FILES

    def compare(self, seen: Comparison) -> Difference | None:
        found = seen.path(_CONF)
        if found and _stamp(self.alerts) in found.text and (found.owner, found.mode) == ("prometheus", "0600"):
            return None
        seen.rewritten.add(_CONF)
        return Difference(self, Change("write", _CONF), f"{_CONF} is not as the inventory says")

    def apply(self, seen: Comparison) -> None:
        write(_CONF, configuration(seen.machine.secrets[SECRET], self.alerts).encode(), "prometheus", "0600")


def check_is_ours(host: str, machine: Machine) -> None:
    if not _is_ours() and machine.systemd.unit(NAME).active:
        raise MusterError(
            f"{host} runs an Alertmanager that Muster did not set up. Stop it, or name it in telemetry_alertmanagers "
            "in place of telemetry_alerts_to."
        )


def resources(alerts: Alerts | None) -> Iterator[Resource]:
    if not alerts:
        yield from (Service(NAME, running=False), Unwanted(_CONF)) if _is_ours() else ()
        return
    program = shutil.which(NAME, path=SYSTEM_PATH) or shutil.which("alertmanager", path=SYSTEM_PATH)
    command = (
        f"{program} --config.file={_CONF} --web.listen-address=127.0.0.1:{PORT} --web.config.file={WEB_CONFIG} "
        "--cluster.listen-address= --storage.path=/var/lib/muster-alertmanager"
    )
    service = ["User=prometheus", f"ExecStart={command}", "StateDirectory=muster-alertmanager"]
    service += ["StateDirectoryMode=0700", READS_THE_KEY, *RESTARTED, *CONFINED, *WITHOUT_PRIVILEGES]
    own_unit = unit(NAME, "Alertmanager, for Muster's alerts", "network-online.target", service)
    yield from (Configuration(alerts), own_unit, Service(NAME, (_CONF, own_unit.path), address="127.0.0.1", port=PORT))


def _is_ours() -> bool:
    return (read_text(Path(UNIT_FOLDER, f"{NAME}.service")) or "").startswith(HEADER)
