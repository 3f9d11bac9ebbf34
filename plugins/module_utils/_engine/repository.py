"""A site's package repository."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .._core.errors import MusterError
from .._host.packages import Distribution
from .resources.files import File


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
    return repository


def repository_files(family: str, repository: Mapping[str, Any], distribution: Distribution) -> list[File]:
    if not repository:
        return []
    key, key_path = repository.get("signing_key"), f"/etc/muster/{family}-repository.asc"
    if distribution.manager == "apt":
        path = f"/etc/apt/sources.list.d/muster-{family}.sources"
        suite = repository.get("suite") or "./"
        lines = ["Types: deb", f"URIs: {repository['url']}", f"Suites: {suite}"]
        lines += [] if suite.endswith("/") else [f"Components: {' '.join(repository.get('components') or ['main'])}"]
        lines += [f"Signed-By: {key_path}" if key else "Trusted: yes"]
    else:
        path = f"/etc/yum.repos.d/muster-{family}.repo"
        lines = [f"[muster-{family}]", f"name={family}", f"baseurl={repository['url']}", f"gpgcheck={int(bool(key))}"]
        lines += [f"gpgkey=file://{key_path}"] if key else []
    return [*([File(key_path, key.strip() + "\n")] if key else []), File(path, "".join(f"{x}\n" for x in lines))]
