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
from .packages import Distribution

POLICY = Path("/usr/sbin/policy-rc.d")
_INSTALL_SECONDS = 3600
# The second form is a password with a / ? or # that should have been percent-encoded.
_LOGIN = re.compile(r"(?<=://)(?:[^/?#]*|[^/?#:]*:(?![0-9]+/).*)@")
_APT = (
    *("apt-get", "--quiet=2", "--no-install-recommends", "--option=DPkg::Lock::Timeout=300"),
    *("--option=DPkg::Options::=--force-confdef", "--option=DPkg::Options::=--force-confold", "install"),
)
# It forbids a start only to our own apt-get, so it does no harm where a killed run leaves it.
_POLICY_TEXT = """#!/bin/sh
# Written by muster.hpc. It is here while packages are installed.
[ -z "$MUSTER_INSTALLS" ] || exit 101
[ ! -x "$0.before-muster" ] || exec "$0.before-muster" "$@"
"""


def install(distribution: Distribution, runner: Runner, requests: Sequence[str]) -> None:
    """Each request is a package's name, with or without a version, or the path of its file."""
    environment = {**proxy_settings(), "DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
    earlier_fault = ""
    if distribution.manager == "dnf":
        command = ["dnf", "--quiet", "--assumeyes", "install", *requests]
        reply = runner.run(command, changing=True, environment=environment, timeout=_INSTALL_SECONDS)
    else:
        # A repository that is down need not be the one that has these packages.
        update = runner.run(["apt-get", "--quiet=2", "update"], environment=environment, timeout=600)
        earlier_fault = f" Before that, apt-get update said: {update.words[-500:]}" if update.status else ""
        with _daemons_kept_from_starting():
            environment["MUSTER_INSTALLS"] = "1"
            reply = runner.run([*_APT, *requests], changing=True, environment=environment, timeout=_INSTALL_SECONDS)
    if reply.status:
        raise MusterError(f"Installing {', '.join(requests)} failed: {reply.words[-1000:]}{earlier_fault}")


def install_files(distribution: Distribution, runner: Runner, sources: Sequence[str]) -> None:
    """Each source is a URL or a path. They are installed together, since one may need another."""
    suffix = ".deb" if distribution.manager == "apt" else ".rpm"
    with tempfile.TemporaryDirectory(prefix="muster-") as folder:
        paths = [Path(folder, f"package-{at}{suffix}") for at in range(len(sources))]
        for source, path in zip(sources, paths):
            _fetch(source, path)
        install(distribution, runner, list(map(str, paths)))


def proxy_settings() -> dict[str, str]:
    """Those of the play's `environment`."""
    return {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}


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
