"""From the inventory to the collectors, the exporters and Prometheus's targets. No host is contacted."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import urlsplit

from ..._core.errors import MusterError
from ..._core.files import digest
from ..._engine.family import Spec
from ..._engine.inventory import ROLES_FOLDER, FamilyVariables, HostVariables, Inventory
from ..._engine.schedulers import AnyScheduler, heads_of
from ..._host.names import check_path, is_loopback
from ..._host.network import endpoint, is_ip_address
from ..._host.tls_files import AUTHORITY
from ..hostname.reaching import reachable_name
from ..slurm.defaults import MOST_TOKEN_SECONDS
from ..slurm.settings import Settings
from ..slurm.variables import location_of, rest_endpoint, rest_hosts
from .alertmanager import check_recipient
from .config import DATABASE_URL, SCHEDULERS, Config
from .spec import EXPORTER_PORT, Alerts, Monitor, Target, Targets, Telemetry, TelemetryHost
from .store import check_url

_RULES = ROLES_FOLDER / "telemetry/files/alerts.yml"
_RANGES = {
    "interval": (1, 3600),
    "alert_delay": (5, 86400),
    "retention_days": (1, 36500),
    "spool_megabytes": (1, 2**20),
    "token_lifespan": (6, 31536000),
    "port": (1024, 65533),
    "ssh_port": (1, 65535),
    "uid": (1, 2**32 - 3),
}
_HOST_AND_PORT = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:]+\]):[0-9]{1,5}", re.ASCII)


class TelemetryInventory:
    """Every variable but telemetry_node_exporter and telemetry_packages is read from the telemetry host."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory, self._variables_of, self._group = inventory, inventory.variables_of, inventory.group
        monitors = inventory.group("telemetry")
        if len(monitors) > 1:
            raise MusterError(f"The group telemetry has {', '.join(monitors)}. Keep one host in it.")
        self._monitor = inventory.variables("telemetry", monitors[0])
        heads = {family: head for family, head in heads_of(inventory).items() if family.name in SCHEDULERS}
        self._schedulers: dict[str, AnyScheduler] = {family.name: family for family in heads}
        self._heads = {family.name: head for family, head in heads.items()}
        if not self._heads:
            raise MusterError(
                f"{self._monitor.name} is in telemetry, and the inventory has no scheduler. Add its head."
            )

    def describe(self) -> Spec[Telemetry, TelemetryHost]:
        collectors = {name: self._collector(name, head) for name, head in self._heads.items()}
        scheduler_of = {host: name for name in reversed(self._heads) for host in self._hosts_of(name)}
        scheduler_of.setdefault(self._monitor.name, next(iter(self._heads)))
        places = list(dict.fromkeys(host for host, config in collectors.values()))
        with_user = {*places, *self._group("slurm_controller"), *self._group("slurm_database")}
        hosts, exporters = {}, {}
        for host in self._inventory.checked("telemetry", scheduler_of):
            name, scheduler = host.name, scheduler_of[host.name]
            if exporter := host["telemetry_node_exporter"]:
                labels = {"cluster": collectors[scheduler][1].cluster, "node": self._label(host.variables, scheduler)}
                exporters[name] = Target([endpoint(_address(host.variables), EXPORTER_PORT)], labels)
            own = [config for place, config in collectors.values() if place == name]
            uid = self._number("uid") if name in with_user else None
            gpus = self._gpu_options(host.variables) if self._inventory.is_in(name, "slurm_compute") else []
            hosts[name] = TelemetryHost(name, exporter, uid, own, None, host["telemetry_packages"], gpus)
        targets = Targets(exporters, [self._target(*each) for each in collectors.values()])
        hosts[self._monitor.name] = replace(hosts[self._monitor.name], monitor=self._describe_monitor(targets))
        primary = self._heads.get("slurm", "")
        location = vars(location_of(self._variables_of(primary))) if primary else {}
        in_run = {name: host for name, host in hosts.items() if name in self._inventory.in_run}
        return Spec(Telemetry(self._monitor.name, places, primary, location), in_run)

    def servers(self) -> Iterator[tuple[str, str]]:
        """Each host that has a port of telemetry's, with an address at which it is to listen."""
        monitor = self._monitor
        yield monitor.name, monitor["telemetry_prometheus_listen"].rpartition(":")[0].strip("[]")
        for scheduler, head in self._heads.items():
            yield monitor.name if scheduler == "slurm" else head, monitor["telemetry_collector_address"] or ""
            hosts = (self._inventory.variables("telemetry", name) for name in self._hosts_of(scheduler))
            yield from ((host.name, "") for host in hosts if host["telemetry_node_exporter"])

    def database_url(self) -> str:
        url: str = (self._monitor["telemetry_database_url"] or "").strip()
        if url:
            check_url(url, self._monitor.where("telemetry_database_url"))
        return url

    def alerts_to(self) -> str:
        to: str = (self._monitor["telemetry_alerts_to"] or "").strip()
        if to:
            check_recipient(to, self._monitor.where("telemetry_alerts_to"))
        return to

    def _alerts(self) -> Alerts | None:
        if not (to := self.alerts_to()):
            return None
        if not self._monitor["telemetry_prometheus"]:
            raise MusterError(
                f"{self._monitor.where('telemetry_alerts_to')} needs Muster's Prometheus, and telemetry_prometheus "
                "is false. Drop one of them."
            )
        mail = self._inventory.variables("slurm", self._heads.get("slurm", self._monitor.name))
        server, sender = mail["slurm_mail_server"] or "", mail["slurm_mail_from"] or ""
        return Alerts(digest(to.encode()), server, sender, self._number("alert_delay"))

    def _gpu_options(self, host: HostVariables) -> list[str]:
        named = {"node": self._label(host, "slurm"), "seconds": self._number("interval"), **vars(location_of(host))}
        options = [f"--{key.replace('_', '-')}={value}" for key, value in named.items() if value]
        is_detected = re.search(r"(?i)autodetect\W+(nvml|nvidia)", str(host.get("slurm_gres_conf", "")))
        return [*options, "--driver-order"] if is_detected else options

    def _hosts_of(self, scheduler: str) -> list[str]:
        return [host for group in self._schedulers[scheduler].groups for host in self._group(group)]

    def _number(self, name: str) -> int:
        return self._monitor.within(f"telemetry_{name}", *_RANGES[name])

    def _label(self, variables: HostVariables, scheduler: str) -> str:
        """As the collector names the node, so that both kinds of series can be joined."""
        family = self._schedulers[scheduler]
        return family.node_name(variables) if family.compute_group in variables.raw["group_names"] else variables.name

    def _collector(self, scheduler: str, head_name: str) -> tuple[str, Config]:
        """Its host and its settings. PBS and Grid Engine are read through their commands, so on their heads."""
        monitor, head = self._monitor, self._variables_of(head_name)
        place = monitor.name if scheduler == "slurm" else head_name
        only_local = place == monitor.name and monitor["telemetry_prometheus"]
        address = monitor["telemetry_collector_address"] or ("127.0.0.1" if only_local else "0.0.0.0")
        if not is_ip_address(address) or (place != monitor.name and is_loopback(address)):
            raise MusterError(
                f"{monitor.where('telemetry_collector_address')} is {address!r}. "
                f"Give an IP address of {place} that Prometheus reaches."
            )
        config = Config(
            scheduler=scheduler,
            cluster=f"{scheduler}-{head_name}",
            state_folder=f"/var/lib/muster-telemetry/{scheduler}",
            address=address,
            port=self._number("port") + SCHEDULERS.index(scheduler),
            interval=self._number("interval"),
            retention_days=self._number("retention_days"),
            spool_megabytes=self._number("spool_megabytes"),
            database_url_file=str(DATABASE_URL) if self.database_url() else "",
        )
        if scheduler == "slurm":
            return place, self._for_slurm(config, FamilyVariables(head, "slurm"))
        return place, replace(config, location=dict(self._schedulers[scheduler].location(head)))

    def _for_slurm(self, config: Config, primary: FamilyVariables) -> Config:
        monitor, conf = self._monitor, Settings.from_yaml(primary["slurm_conf"], primary.where("slurm_conf"))
        has_munge = monitor.name in self._hosts_of("slurm")
        storage = "accounting_storage/slurmdbd" if self._group("slurm_database") else ""
        if ca_path := monitor["telemetry_ca_path"] or "":
            check_path(ca_path, monitor.where("telemetry_ca_path"))
        return replace(
            config,
            cluster=conf.get("ClusterName", primary["slurm_cluster_name"]).lower(),
            location=vars(location_of(monitor.variables)) if has_munge else {},
            rest_urls=self._rest_urls(),
            ca_path=ca_path or ("" if monitor["telemetry_rest_url"] else str(AUTHORITY)),
            validate_certs=monitor["telemetry_validate_certs"],
            token_host="" if has_munge else _address(primary.variables),
            ssh_port=self._number("ssh_port"),
            token_lifespan=min(self._number("token_lifespan"), _longest_token(conf, primary)),
            accounting=(conf.get("AccountingStorageType") if "AccountingStorageType" in conf else storage).endswith(
                "dbd"
            ),
        )

    def _rest_urls(self) -> list[str]:
        if url := self._monitor["telemetry_rest_url"]:
            if not re.fullmatch(r"https?://[^\s@?#]+", url):
                raise MusterError(
                    f"{self._monitor.where('telemetry_rest_url')} is no plain address. Write https://host:port."
                )
            if url.startswith("http:") and not is_loopback(urlsplit(url).hostname or ""):
                self._inventory.warnings.append(
                    f"telemetry_rest_url is {url}, so its tokens cross the network in the clear."
                )
            return [url]
        urls = []
        for name in rest_hosts(self._inventory):
            listen, uses_tls = rest_endpoint(self._inventory, name)
            address, _colon, port = listen.rpartition(":")
            address = _address(self._variables_of(name)) if address in ("0.0.0.0", "[::]") else address.strip("[]")
            if name == self._monitor.name or not is_loopback(address):
                urls.append(f"{'https' if uses_tls else 'http'}://{endpoint(address, port)}")
        if not urls:
            raise MusterError(
                f"slurmrestd listens only on loopback, where {self._monitor.name} cannot reach it. "
                "Change slurm_rest_listen, or give its proxy as telemetry_rest_url."
            )
        return urls

    def _target(self, place: str, config: Config) -> Target:
        address = _address(self._variables_of(place)) if config.address in ("0.0.0.0", "::") else config.address
        return Target([endpoint(address, config.port)], {"cluster": config.cluster})

    def _describe_monitor(self, targets: Targets) -> Monitor:
        monitor = self._monitor
        listen, alertmanagers = monitor["telemetry_prometheus_listen"], monitor["telemetry_alertmanagers"]
        for variable, values in (("prometheus_listen", [listen]), ("alertmanagers", alertmanagers)):
            for value in values:
                if not _HOST_AND_PORT.fullmatch(value):
                    raise MusterError(f"{monitor.where(f'telemetry_{variable}')} has {value!r}. Give address:port.")
        rules, days = _RULES.read_text(encoding="utf-8"), self._number("retention_days")
        rules = rules.replace("5m  # telemetry_alert_delay", f"{self._number('alert_delay')}s")
        return Monitor(
            self._inventory.attach(targets),
            rules,
            monitor["telemetry_prometheus"],
            listen,
            days,
            self._number("interval"),
            alertmanagers,
            alerts=self._alerts(),
        )


def _longest_token(conf: Settings, primary: FamilyVariables) -> int:
    """slurmctld refuses to give a user a token for longer."""
    own = re.findall(r"(?i)max_token_lifespan=([1-9][0-9]*)", conf.get("AuthAltParameters"))
    return int(own[0]) if own else MOST_TOKEN_SECONDS if primary["slurm_defaults"] else _RANGES["token_lifespan"][1]


def _address(variables: HostVariables) -> str:
    return FamilyVariables(variables, "slurm")["slurm_address"] or reachable_name(variables)
