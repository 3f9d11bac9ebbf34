"""The `muster` command on the cluster's own hosts."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import TextIO

from .._core.errors import MusterError
from . import app, certificates, collect, health, history, join, mail, report, scale

_COMMANDS = (app, certificates, collect, health, history, join, mail, report, scale)


def main(arguments: Sequence[str], out: TextIO, err: TextIO) -> int:
    parser = argparse.ArgumentParser(prog="muster", description="Muster's commands on the cluster's own hosts.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        command.add_to(commands)
    given = parser.parse_args(arguments)
    try:
        return int(given.run(given, out, err) or 0)
    except BrokenPipeError:
        return 0
    except KeyboardInterrupt:
        return 130
    except PermissionError as error:
        err.write(f"muster: error: {error}. Run it with sudo.\n")
    except ModuleNotFoundError as error:
        err.write(f"muster: error: this host's Python lacks {error.name}. Run site.yml on this host.\n")
    except (MusterError, OSError) as error:
        err.write(f"muster: error: {error}\n")
    return 1
