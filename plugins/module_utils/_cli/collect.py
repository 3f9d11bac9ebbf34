"""muster collect"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, TextIO

from .._core.clock import Clock
from .._core.files import locked, make_folder
from .._core.runner import Runner
from .._drivers.gridengine.client import GridEngine
from .._drivers.pbs.client import Pbs
from .._drivers.pbs.installation import Installation as PbsInstallation
from .._drivers.slurm.client import Slurm, SlurmOverSsh
from .._drivers.slurm.installation import Installation
from .._drivers.slurm.rest import RestClient
from .._drivers.slurm.token import TokenSource
from .._families.telemetry.collector import Collector
from .._families.telemetry.config import KNOWN_HOSTS, SSH_KEY, USER, Config
from .._families.telemetry.recorder import Recorder, Sweep
from .._families.telemetry.serving import serve_meanwhile
from .._families.telemetry.sources import GridEngineSource, PbsSource, SlurmSource, Source
from .._host import pinning
from .._host.network import short_hostname
from . import arguments


def add_to(commands: Any) -> None:
    meaning = "poll the scheduler, serve metrics and write the history, as its service does"
    parser = commands.add_parser("collect", help=meaning, description=meaning)
    parser.set_defaults(run=run)
    arguments.add_collector(parser)


def run(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    def log(line: str) -> None:
        err.write(f"{line}\n")
        err.flush()

    config, clock = arguments.config_of(given), Clock()
    source = _source(config, Runner(log), clock)
    sweep = Sweep(config, source.accounted_jobs) if isinstance(source, SlurmSource) and config.accounting else None
    make_folder(Path(config.state_folder), 0o700)
    with locked(Path(config.state_folder, "lock"), clock, timeout=5):
        collector = Collector(source, Recorder(config, clock), sweep, config.interval, clock, log)
        serve_meanwhile(collector, config)
        collector.run()


def _source(config: Config, runner: Runner, clock: Clock) -> Source:
    if config.scheduler == "pbs":
        return PbsSource(Pbs(runner, PbsInstallation.find(**config.location)))
    if config.scheduler == "gridengine":
        return GridEngineSource(GridEngine(runner, **config.location), short_hostname())
    import requests

    session = requests.Session()
    # No proxy is to see the token.
    session.trust_env = False
    session.verify = config.validate_certs and (config.ca_path or True)
    session.mount("https://", pinning.adapter())
    installation = Installation(runner, **config.location)
    slurm = Slurm(installation)
    if config.token_host:
        slurm = SlurmOverSsh(installation, f"{USER}@{config.token_host}", config.ssh_port, SSH_KEY, KNOWN_HOSTS)
    # The next poll is the retry.
    tokens = TokenSource(slurm, clock, USER, config.token_lifespan, margin=config.token_lifespan // 3, retries=0)
    return SlurmSource(RestClient(session, config.rest_urls, tokens), config.cluster)
