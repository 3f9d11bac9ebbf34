"""Host names, addresses and paths, as an admin gives them."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Sequence

from .._core.errors import MusterError
from .network import is_ip_address

_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"


def check_hostname(name: str, where: str) -> None:
    if len(name) > 64:
        why = "Linux allows 64 characters"
    elif not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
        why = "RFC 1123 allows letters, digits and inner hyphens, with dots between parts of up to 63 characters"
    elif name.rpartition(".")[2].isdigit():
        why = "RFC 1123 forbids a last part that is all digits"
    else:
        return
    raise MusterError(f"{where} is {name!r}, which is no hostname: {why}. Choose another.")


def compile_patterns(valid_hostnames: str | Sequence[str] | None) -> tuple[re.Pattern[str], ...]:
    """valid_hostnames as regular expressions. Text is one pattern, even if it has a comma."""
    listed = [valid_hostnames] if isinstance(valid_hostnames, str) else valid_hostnames or []
    if not isinstance(listed, (list, tuple)):
        raise MusterError(f"valid_hostnames is {listed!r}. Give a regular expression, or a list of them.")
    compiled = []
    for pattern in listed:
        try:
            if pattern != "":
                compiled.append(re.compile(pattern))
        except (re.error, TypeError, OverflowError, RecursionError) as error:
            raise MusterError(
                f"valid_hostnames has {pattern!r}, which is no regular expression: {error}. Correct it."
            ) from None
    return tuple(compiled)


def canonical_address(address: str, where: str) -> str:
    try:
        return str(ipaddress.ip_address(address))
    except ValueError:
        raise MusterError(f"{where} is {address!r}. Give an IP address.") from None


def short(name: str) -> str:
    return name.partition(".")[0].lower()


def check_address(address: str, where: str) -> None:
    if not is_ip_address(address) and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,252}", address):
        raise MusterError(f"{where} is {address!r}. Give one host name or IP address, with no port.")


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback if is_ip_address(address) else address.lower() == "localhost"


def check_path(path: str, where: str) -> None:
    """Refuses a path that would need quoting, since unit files and logrotate's each have their own."""
    if not re.fullmatch(r"(/[A-Za-z0-9_.+@%-]+)+/?", path):
        raise MusterError(f"{where} is {path!r}. Give an absolute path of letters, digits and _ . + @ -")


def check_group_name(name: str, where: str) -> None:
    """Of a Unix group. Those of Active Directory may have spaces."""
    if not re.fullmatch(r"[\w@.-][\w@. -]*", name):
        raise MusterError(f"{where} has {name!r}. Give the name of a group.")
