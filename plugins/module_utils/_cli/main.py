"""The `muster` command on the cluster's own hosts."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from importlib import import_module
from typing import TextIO

from .._core.errors import MusterError

# Each is the name of its file too.
_COMMANDS = (
    *("app", "backup", "certificates", "changes", "collect", "directory", "gpus", "health"),
    *("history", "job", "join", "mail", "portal", "ready", "report", "scale", "usage", "why"),
)


def main(arguments: Sequence[str], out: TextIO, err: TextIO) -> int:
    parser = argparse.ArgumentParser(prog="muster", description="Muster's commands on the cluster's own hosts.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    # Importing them all would take longer than most of them do.
    for name in [each for each in _COMMANDS if each in arguments[:1]] or _COMMANDS:
        import_module(f"{__package__}.{name}").add_to(commands)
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
