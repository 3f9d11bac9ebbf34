"""A site's package repository."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._core.errors import MusterError
from .._host.packages import Distribution
from .resources.files import File

_LISTS = {"apt": "/etc/apt/sources.list.d/muster-{}.sources", "dnf": "/etc/yum.repos.d/muster-{}.repo"}


def checked_repository(repository: dict[str, Any], where: str) -> dict[str, Any]:
    if not repository:
        return {}
    if not re.fullmatch(r"(https?://[^\s/@]+|file:)(/\S*)?", repository.get("url", "")):
        raise MusterError(
            f"{where} needs a url: http, https or file, with no password in it, since anyone can read the file."
        )
    for word in [repository.get("suite", "./"), *repository.get("components", [])]:
        if not re.fullmatch(r"\S+", word):
            raise MusterError(f"{where} has the suite or component {word!r}. Give one word.")
    if not repository.get("signing_key") and not repository.get("trusted"):
        raise MusterError(f"{where} has no signing_key. Give the key's text, or trusted: true for unsigned packages.")
    key = repository.get("signing_key")
    if key and ("-----BEGIN PGP PUBLIC KEY BLOCK-----" not in key or "PRIVATE KEY BLOCK" in key):
        raise MusterError(
            f"{where} has a signing_key that is not a public key's text. Give what `gpg --armor --export` prints."
        )
    return repository


def repository_files(family: str, repositories: Sequence[Mapping[str, Any]], distribution: Distribution) -> list[File]:
    """One file lists them all, so one that is dropped from the inventory is dropped from the host."""
    keys, entries = [], []
    for number, repository in enumerate(filter(None, repositories), 1):
        suffix = f"-{number}" if number > 1 else ""
        key_path = ""
        if key := repository.get("signing_key"):
            key_path = f"/etc/muster/{family}-repository{suffix}.asc"
            keys.append(File(key_path, key.strip() + "\n"))
        is_apt = distribution.manager == "apt"
        lines = _apt_entry(repository, key_path) if is_apt else _dnf_entry(f"{family}{suffix}", repository, key_path)
        entries.append("".join(f"{line}\n" for line in lines))
    return [*keys, File(_LISTS[distribution.manager].format(family), "\n".join(entries))] if entries else []


def _apt_entry(repository: Mapping[str, Any], key_path: str) -> list[str]:
    suite = repository.get("suite") or "./"
    lines = ["Types: deb", f"URIs: {repository['url']}", f"Suites: {suite}"]
    if not suite.endswith("/"):
        lines.append(f"Components: {' '.join(repository.get('components') or ['main'])}")
    return [*lines, f"Signed-By: {key_path}" if key_path else "Trusted: yes"]


def _dnf_entry(name: str, repository: Mapping[str, Any], key_path: str) -> list[str]:
    lines = [f"[muster-{name}]", f"name={name}", f"baseurl={repository['url']}"]
    return [*lines, "gpgcheck=1", f"gpgkey=file://{key_path}"] if key_path else [*lines, "gpgcheck=0"]
