"""Names and ports, as this host sees them."""

from __future__ import annotations

import ipaddress
import socket
from collections.abc import Iterable
from contextlib import suppress


def short_hostname() -> str:
    return socket.gethostname().partition(".")[0]


def addresses_of(name: str) -> list[str]:
    try:
        return [str(answer[4][0]) for answer in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]
    except (socket.gaierror, UnicodeError):
        return []


def own_address_toward(names: Iterable[str]) -> str:
    """This host's address on the way to the first of these that is another host. Nothing is sent."""
    for address in (each for name in names for each in addresses_of(name)):
        if not ipaddress.ip_address(address.partition("%")[0]).is_loopback:
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as route:
                route.connect((address, 9))
                return str(route.getsockname()[0])
    return ""


def name_of(address: str) -> str | None:
    try:
        return socket.gethostbyaddr(address)[0]
    except OSError:
        return None


def connection_fault(address: str, port: int, timeout: float = 5) -> str:
    """Why the port accepts no connection, or nothing if it does."""
    try:
        socket.create_connection((address, port), timeout).close()
    except OSError as error:
        return error.strerror or str(error)
    return ""


def is_ip_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def endpoint(address: str, port: object) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def local_address(listening_on: str) -> str:
    """Where this host reaches a service of its own."""
    address = listening_on.strip("[]")
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
