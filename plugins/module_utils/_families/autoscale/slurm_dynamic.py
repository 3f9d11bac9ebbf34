"""The node arrays of dynamic nodes, which an admin makes with scontrol or by starting a VM."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from ..._core.errors import MusterError
from ..._drivers.cyclecloud.replies import NodeArray, setting
from ..._drivers.slurm.replies import NodeStatus

CLOUD_FEATURE = "cloud"
# These go into slurmd's unit and into slurm.conf, where none of them means anything but itself.
_PAIR = re.compile(r"([A-Za-z]+)=([\w.:,+/-]+)", re.ASCII)


def is_cloud_node(status: NodeStatus) -> bool:
    """A slurmd that registers a node cannot give it the state CLOUD, so it gives it the feature."""
    return "CLOUD" in status.flags or (status.dynamic and CLOUD_FEATURE in status.features)


def dynamic_settings(array: NodeArray) -> dict[str, str]:
    """What the array's slurmd says of itself, with its features under Feature. It is empty for fixed nodes."""
    feature, config = (str(setting(array.configuration, f"slurm.dynamic_{key}", "")) for key in ("feature", "config"))
    words = [f"Feature={feature.replace(' ', '')}"] if feature else _pairs_in(config)
    found = {}
    for word in words:
        if not (pair := _PAIR.fullmatch(word)):
            raise MusterError(
                f"The node array {array.name} has {word!r} in slurm.dynamic_{'feature' if feature else 'config'}. "
                "Use letters, digits and . : , + / - _ only."
            )
        found["Feature" if pair[1].lower() in ("feature", "features") else pair[1]] = pair[2]
    return found if found.get("Feature", "").strip(",") else {}


def features_of(array: NodeArray) -> list[str]:
    return list(filter(None, dynamic_settings(array).get("Feature", "").split(",")))


def conf_of_created(status: NodeStatus) -> str:
    """slurmd's --conf for a node that Slurm has already. It must name its GRES, and reports the rest as it finds it."""
    gres = re.sub(r"\(.*?\)", "", status.gres)
    return conf_text({"Feature": _listed([*status.features, CLOUD_FEATURE]), "Gres": gres})


def conf_of_started(array: NodeArray, size: str, memory_mb: int, gpus: int) -> str:
    """slurmd's --conf for a VM that was started by hand, and so defines its own node."""
    own = dynamic_settings(array)
    usual = {"RealMemory": str(memory_mb), "Gres": f"gpu:{gpus}" if gpus else ""}
    usual = {key: value for key, value in usual.items() if key.lower() not in map(str.lower, own)}
    return conf_text({**usual, **own, "Feature": _listed([*features_of(array), size, CLOUD_FEATURE])})


def conf_text(settings: Mapping[str, str]) -> str:
    pairs = [f"{key}={value}" for key, value in settings.items() if value]
    if odd := [pair for pair in pairs if not _PAIR.fullmatch(pair)]:
        raise MusterError(f"The dynamic node has {odd[0]!r}. Use letters, digits and . : , + / - _ only.")
    return " ".join(pairs)


def _pairs_in(config: str) -> list[str]:
    """Of slurmd's options, such as -Z --conf "Feature=dyn Weight=5"."""
    words = re.sub(r"""["']|--conf=""", " ", config).split()
    return [word for word in words if "=" in word and not word.startswith("-")]


def _listed(features: Iterable[str]) -> str:
    return ",".join(dict.fromkeys(features))
