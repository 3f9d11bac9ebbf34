"""Installing packages without starting their daemons, which would wait for a configuration that is not there yet."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .._core.errors import MusterError
from .._core.files import read_text, write_atomically
from .._core.runner import Runner
from .apt import Apt
from .dnf import Dnf
from .package_manager import Order, PackageManager
from .packages import Distribution

POLICY = Path("/usr/sbin/policy-rc.d")
# The second form is a password with a / ? or # that should have been percent-encoded.
_LOGIN = re.compile(r"(?<=://)(?:[^/?#]*|[^/?#:]*:(?![0-9]+/).*)@")
# It forbids a start only to our own apt-get, so it does no harm where a killed run leaves it.
_POLICY_TEXT = """#!/bin/sh
# Written by muster.hpc. It is here while packages are installed.
[ -z "$MUSTER_INSTALLS" ] || exit 101
[ ! -x "$0.before-muster" ] || exec "$0.before-muster" "$@"
"""


def manager_of(distribution: Distribution, runner: Runner) -> PackageManager:
    return Apt(runner) if distribution.manager == "apt" else Dnf(runner)


def install(manager: PackageManager, order: Order) -> None:
    """Removes nothing but what the order names."""
    if not isinstance(manager, Apt):
        manager.carry_out(order)
        return
    with _daemons_kept_from_starting():
        manager.environment["MUSTER_INSTALLS"] = "1"
        manager.carry_out(order)


def install_files(distribution: Distribution, runner: Runner, sources: Sequence[str]) -> None:
    """Each source is a URL or a path. They are installed together, since one may need another."""
    manager = manager_of(distribution, runner)
    with tempfile.TemporaryDirectory(prefix="muster-") as folder:
        paths = [Path(folder, f"package-{at}{manager.suffix}") for at in range(len(sources))]
        for source, path in zip(sources, paths):
            _fetch(source, path)
        manager.refresh()
        install(manager, Order(list(map(str, paths))))


def without_secrets(source: str) -> str:
    """A package's URL or path, less its login and its query."""
    return _LOGIN.sub("", source, count=1).partition("?")[0]


def _fetch(source: str, path: Path) -> None:
    # Imported here, since they cost every probe 30 ms.
    import http.client
    import urllib.parse
    import urllib.request

    try:
        url = urllib.parse.urlsplit(source if "://" in source else Path(source).absolute().as_uri())
        plain = url._replace(netloc=url.netloc.rpartition("@")[2])
        logins = urllib.request.HTTPPasswordMgrWithDefaultRealm()
        if url.username:
            logins.add_password(None, plain.netloc, *map(urllib.parse.unquote, (url.username, url.password or "")))
        opener = urllib.request.build_opener(urllib.request.HTTPBasicAuthHandler(logins))
        with opener.open(plain.geturl(), timeout=60) as reply, path.open("wb") as stream:
            shutil.copyfileobj(reply, stream)
    except (OSError, http.client.HTTPException, ValueError) as error:
        # Of a URL that it cannot parse, Python would quote the password or the query.
        is_malformed = not isinstance(error, OSError) and isinstance(error, (ValueError, http.client.InvalidURL))
        cause = "that is no valid URL until its password and query are percent-encoded" if is_malformed else error
        shown = without_secrets(source)
        raise MusterError(f"Cannot fetch the package {shown}: {cause}. Correct its URL or path.") from None


@contextmanager
def _daemons_kept_from_starting() -> Iterator[None]:
    sites = POLICY.with_name(f"{POLICY.name}.before-muster")
    if os.path.lexists(POLICY) and read_text(POLICY) != _POLICY_TEXT:
        POLICY.replace(sites)
    write_atomically(POLICY, _POLICY_TEXT.encode(), 0o755)
    try:
        yield
    finally:
        if os.path.lexists(sites):
            sites.replace(POLICY)
        else:
            POLICY.unlink(missing_ok=True)
