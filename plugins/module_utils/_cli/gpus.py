"""muster gpus"""

from __future__ import annotations

import argparse
import ctypes
import syslog
import time
from typing import Any, TextIO

from .._core.errors import MusterError
from .._core.runner import Runner
from .._drivers import nvml
from .._drivers.slurm.client import Slurm
from .._drivers.slurm.installation import Installation, running_job_ids
from .._host import textfile

_LONGEST_PAUSE = 15


def add_to(commands: Any) -> None:
    meaning = "measure this node's GPUs; the service muster-gpus runs this"
    parser = commands.add_parser("gpus", help=meaning, description=meaning)
    parser.set_defaults(run=run)
    parser.add_argument("--node", required=True, help="its name in Slurm")
    parser.add_argument("--seconds", type=float, default=_LONGEST_PAUSE, help="between two samples, up to 15")
    parser.add_argument("--prefix")
    parser.add_argument("--conf-dir")
    parser.add_argument("--driver-order", action="store_true", help="for a node whose gres.conf has AutoDetect")


def run(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    from .._families.telemetry.gpu_sampler import Sampler

    slurm = Slurm(Installation(Runner(syslog.syslog), given.prefix, given.conf_dir))
    sampler, said = Sampler(slurm, given.node, given.driver_order), ""
    while True:
        try:
            cards, said = nvml.read_cards(ctypes.CDLL(nvml.LIBRARY)), ""
        except (MusterError, OSError) as fault:
            err.write("" if str(fault) == said else f"muster: error: {fault}\n")
            cards, said = [], str(fault)
        textfile.publish("gpus", sampler.sample(cards, running_job_ids()))
        time.sleep(min(given.seconds, _LONGEST_PAUSE))
