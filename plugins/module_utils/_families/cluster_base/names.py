"""The cluster's names in /etc/hosts, as far as nothing else resolves them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from ..._core.errors import MusterError
from ..._host.network import addresses_of
from ..._host.resolver import parse_hosts

_BEGIN, _END = "# BEGIN muster.hpc: names that do not resolve\n", "# END muster.hpc: names that do not resolve\n"
_BLOCK = re.compile(f"(?s){_BEGIN}(.*?){_END}")


def resolved(names: Iterable[str]) -> dict[str, list[str]]:
    """With no DNS server, each lookup may take its whole timeout."""
    listed = list(names)
    with ThreadPoolExecutor(32) as pool:
        return dict(zip(listed, pool.map(addresses_of, listed)))


def with_names(text: str, addresses: Mapping[str, str], resolves: Callable[[str], object], host: str) -> str:
    """A name that is in our block stays, also once its host has left the inventory."""
    ours = {line.names[0]: line.address for line in parse_hosts("".join(_BLOCK.findall(text)))}
    for name, address in addresses.items():
        if address and (name in ours or not resolves(name)):
            ours[name] = address
        elif not (address or resolves(name)):
            raise MusterError(
                f"{host} cannot resolve {name}, and the inventory has no IP address for it. Set its hostname_address."
            )
    lines = "".join(
        f"{address} {' '.join(dict.fromkeys([name, name.partition('.')[0]]))}\n"
        for name, address in sorted(ours.items())
    )
    rest = _BLOCK.sub("", text)
    if not ours or _BLOCK.findall(text) == [lines]:
        return text
    if rest and not rest.endswith("\n"):
        rest += "\n"
    return rest + _BEGIN + lines + _END
