"""muster portal"""

from __future__ import annotations

import argparse
import os
import socket
import sys
import syslog
from typing import Any, TextIO

from .._core.errors import MusterError

# Where systemd hands a service its socket.
_LISTENER = 3


def add_to(commands: Any) -> None:
    meaning = "get into the portal with no password"
    parser = commands.add_parser("portal", help=meaning, description=meaning)
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    meaning = "print a link that logs you in, once and within a minute"
    actions.add_parser("login", help=meaning, description=meaning).set_defaults(run=_login)
    service = actions.add_parser("run", help="for the portal's services")
    service.add_argument("part", choices=("pages", "helper", "relay"))
    service.set_defaults(run=_run)
    worker = actions.add_parser("work", help="for the portal's helper")
    worker.add_argument("name")
    worker.set_defaults(run=_work)


def _login(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    from .._core.runner import Runner
    from .._drivers import munge
    from .._families.portal.spec import PortalSettings

    if not os.getuid():
        raise MusterError("Root cannot log in to the portal. Run this as a user.")
    settings = PortalSettings.load()
    credential = munge.credential(Runner(syslog.syslog), settings.link_payload, "--ttl=60", "--restrict-uid=0")
    out.write(f"{settings.url}/link#{credential.split(':')[1]}\n")
    err.write("Open it within a minute. It works once, and for whoever has it.\n")


def _run(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    import asyncio

    listener = socket.socket(fileno=_LISTENER)
    listener.set_inheritable(False)
    if given.part == "helper":
        from .._families.portal import helper

        helper.serve(listener)
    elif given.part == "relay":
        from .._families.portal import relay

        asyncio.run(relay.serve(listener))
    else:
        from .._families.portal.web import server

        asyncio.run(server.serve(listener))


def _work(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    from .._families.portal.work.main import work

    work(given.name, sys.stdin.buffer, sys.stdout.buffer)
