"""The order in which telemetry is built."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from ..._engine.family import Family
from ..._engine.outcome import Change, Outcome
from ..._engine.running.caller import UnreachableError
from ..._engine.running.converging import facts_of, forget_looks, forget_looks_at, stage_step
from ..._engine.running.run import Run
from ..._engine.running.steps import Once, Step, on_one_host
from ..slurm.spec import SlurmLocation
from . import access, login
from .config import KNOWN_HOSTS
from .describe import TelemetryInventory
from .prometheus import SCRAPE_CONFIG
from .spec import ForeignExporters, Telemetry, TelemetryFacts, TelemetryHost
from .stages import DAEMONS, INSTALL

TelemetryFamily = Family[Telemetry, TelemetryHost]


def login_look(cluster: Telemetry) -> Once:
    def take(run: Run) -> None:
        # The other hosts go on without it, and leave their exporters as they are.
        with suppress(UnreachableError):
            run.note(run.on(cluster.monitor).call(login.look))

    return Once("Telemetry's login", take, cluster.monitor)


def telemetry_steps(family: TelemetryFamily, cluster: Telemetry) -> list[Step]:
    steps: list[Step] = [
        stage_step(family, INSTALL),
        on_one_host("Make telemetry's password", partial(_make_login, family), cluster.monitor, _lacks_login),
        Once("See which exporters are the site's own", partial(_note_foreign_exporters, family)),
    ]
    steps += [
        on_one_host("Keep the collector's secrets", partial(_keep_secrets, family, host), host)
        for host in cluster.collector_hosts
    ]
    if cluster.primary:
        grant = Once(
            "Let the collector read Slurm",
            partial(_grant, family),
            cluster.primary,
            due=lambda run: run.is_alive(cluster.monitor),
            fails=lambda run: [cluster.monitor],
        )
        steps.append(grant)
    steps.append(stage_step(family, DAEMONS))
    steps += [
        on_one_host("See a poll succeed", partial(_verify, family, host), host, waits_for="the collector's first poll")
        for host in cluster.collector_hosts
    ]
    return steps


def _lacks_login(run: Run) -> bool:
    return not run.recall_or(login.Login()).sha256


def _make_login(family: TelemetryFamily, run: Run) -> None:
    monitor = run.cluster(family).monitor
    run.record(monitor, Outcome([Change("make", f"telemetry's password, in {login.PASSWORD}")]))
    if not run.dry_run:
        run.note(run.on(monitor).call(login.keep))
        forget_looks(run, family)
        if (own := run.host(family, monitor).monitor) and not own.prometheus:
            run.advise(f"Paste {SCRAPE_CONFIG} of {monitor} into your Prometheus's scrape_configs.")


def _note_foreign_exporters(family: TelemetryFamily, run: Run) -> None:
    monitor = run.cluster(family).monitor
    facts = {host: found for host in run.hosts(family) if (found := facts_of(run, family, host, TelemetryFacts))}
    scraped = set(facts[monitor].scraped_as_foreign if monitor in facts else ())
    if any(found.has_foreign_exporter != (host in scraped) for host, found in facts.items()):
        run.note(
            ForeignExporters(run.store.attach({host: found.has_foreign_exporter for host, found in facts.items()}))
        )
        forget_looks_at(run, monitor)


def _keep_secrets(family: TelemetryFamily, host: str, run: Run) -> None:
    caller = run.on(host, {"database_url": TelemetryInventory(run.inventory).database_url()})
    kept = caller.call(access.keep_secrets, any(each.token_host for each in run.host(family, host).collectors))
    run.note(kept, host)
    run.record(host, Outcome([Change("put in place", "the collector's secrets")] if kept.changed else []))


def _grant(family: TelemetryFamily, run: Run) -> None:
    cluster = run.cluster(family)
    public_key = run.recall(access.KeptSecrets, cluster.monitor).public_key
    lifespan = run.host(family, cluster.monitor).collectors[0].token_lifespan
    caller = run.on(cluster.primary).using(SlurmLocation(**cluster.primary_location))
    granted = caller.call(access.grant, public_key, lifespan, run.dry_run)
    run.note(granted, cluster.monitor)
    run.record(cluster.primary, Outcome([Change("set", "the collector's rights")] if granted.changed else []))


def _verify(family: TelemetryFamily, host: str, run: Run) -> None:
    granted = run.recall_or(access.Granted(False), host)
    refresh = run.recall(access.KeptSecrets, host).changed or granted.changed
    if run.on(host).call(access.verify, run.host(family, host).collectors, granted.host_keys, refresh):
        run.record(host, Outcome([Change("write", str(KNOWN_HOSTS))]))
