"""Which keys a restored cluster gets. A backup's may have been revoked since, so they never count by themselves."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...._core.files import digest
from ..defaults import JWT_KEY_FILE
from ..head import Head
from ..keys import KEY_NAMES, MUNGE_KEY_PATH, decode_key, new_key
from ..units import unit_path

_SET_UP = ("/etc/muster", unit_path("slurmctld"), unit_path("slurmd"))
_EFFECTS_OF_NEW_KEYS = {
    "munge": "Hosts outside this run get it from their next site.yml.",
    "jwt": "Every token is void.",
}


def in_use_here(head: Head) -> dict[str, bytes]:
    """Nothing on a host that Muster has not set up, where munge's package has made a key of its own."""
    if not any(Path(path).exists() for path in _SET_UP):
        return {}
    paths = {"munge": Path(MUNGE_KEY_PATH), "jwt": head.installation.conf_dir / JWT_KEY_FILE}
    return {name: path.read_bytes() for name, path in paths.items() if path.exists()}


def reveal(head: Head, names: Sequence[str]) -> dict[str, str]:
    held = in_use_here(head)
    return encoded({name: held[name] for name in names})


def digests(keys: Mapping[str, bytes]) -> dict[str, str]:
    return {name: digest(key) for name, key in keys.items()}


def encoded(keys: Mapping[str, bytes]) -> dict[str, str]:
    return {name: base64.b64encode(key).decode() for name, key in keys.items()}


def find_holder(held: Mapping[str, Mapping[str, str]], wanted: Sequence[str]) -> tuple[str, list[str]]:
    """From each host's digests: the keys on which all their holders agree, and a host to take them from."""
    agreed = [name for name in wanted if len({each[name] for each in held.values() if name in each}) == 1]
    if not agreed:
        return "", []
    holder = max(held, key=lambda host: sum(name in held[host] for name in agreed))
    return holder, [name for name in agreed if name in held[holder]]


def warnings_about(new: Sequence[str]) -> list[str]:
    return [
        f"The cluster has a new {name} key, since its hosts have none or differ, and the backup's may have been "
        f"revoked. {_EFFECTS_OF_NEW_KEYS[name]}"
        for name in new
    ]


def choose(own: Mapping[str, bytes], offered: Mapping[str, str]) -> tuple[dict[str, bytes], list[str]]:
    """The master copies if they are still there, else those `offered`, else new ones, whose names it gives too."""
    known = {**{name: decode_key(text, f"The {name} key") for name, text in offered.items() if name not in own}, **own}
    new = [name for name in KEY_NAMES if name not in known]
    return {**known, **{name: new_key(name) for name in new}}, new
