"""Arguments that the telemetry commands share."""

from __future__ import annotations

import argparse
import re
import time
from datetime import datetime
from pathlib import Path

from .._core.errors import MusterError
from .._families.telemetry.config import FOLDER, SCHEDULERS, Config, path_of

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
TIME_HELP = "now, a time ago such as 90m, 12h or 7d, a date and time such as '2030-01-31 02:15', or @ and Unix seconds"


def moment(text: str) -> int:
    """Unix seconds, from any form of TIME_HELP. A date and time with no zone is local."""
    text = text.strip()
    if text.lower() == "now":
        return int(time.time())
    if ago := re.fullmatch(r"([0-9]{1,6})\s*([smhdw])", text.lower()):
        return max(int(time.time()) - int(ago[1]) * _SECONDS[ago[2]], 0)
    if re.fullmatch(r"@[0-9]{1,11}", text):
        return int(text[1:])
    try:
        return int(datetime.fromisoformat(re.sub("[Zz]$", "+00:00", text)).timestamp())
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"{text!r} is no time. Give {TIME_HELP}.") from None


def add_collector(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--scheduler", choices=SCHEDULERS, help="where this host collects from several")
    either.add_argument("--config", type=Path, help=f"a collector's settings, by default those in {FOLDER}")


def add_window(parser: argparse.ArgumentParser, since: str) -> None:
    parser.add_argument("--since", type=moment, default=since, metavar="TIME", help=f"{TIME_HELP} (default {since})")
    parser.add_argument("--until", type=moment, default="now", metavar="TIME", help="(default now)")


def window(given: argparse.Namespace) -> tuple[int, int]:
    if given.since > given.until:
        raise MusterError("--since is later than --until. Give an earlier --since.")
    return given.since, given.until


def config_of(given: argparse.Namespace) -> Config:
    found = [path for name in SCHEDULERS if given.scheduler in (None, name) and (path := path_of(name)).exists()]
    if not given.config and not found:
        raise MusterError(
            "This host has no such collector. Run this on the telemetry host for Slurm, "
            "or on the head of PBS or Grid Engine."
        )
    return Config.load(given.config or found[0])
