"""Gives each detected GPU a type that no other model in the cluster has. A GPU keeps the type that it once got."""

from __future__ import annotations

from dataclasses import replace

from ..._host.gpus import Gpu, full_name, gpu_type, model_name
from .record import Record


def with_gpu_types(new: Record, old: Record) -> Record:
    """Scripts and limits name types, so a model that the cluster already has gets the same type on a new node."""
    nodes = dict(new.nodes)
    # By type, the models that have it, and those that ask for it now.
    holders: dict[str, set[str]] = {}
    newcomers: dict[str, set[str]] = {}
    untyped: dict[str, set[Gpu]] = {}
    for name, node in {**new.removed, **new.nodes}.items():
        known = old.nodes.get(name) or old.removed.get(name)
        earlier = {gpu.file: gpu for gpu in known.gpus} if known else {}
        gpus = []
        for gpu in node.gpus:
            if gpu.product and gpu.slices is None:
                if _is_the_same(earlier.get(gpu.file), gpu.product):
                    gpu = replace(gpu, type=earlier[gpu.file].type)
                    holders.setdefault(gpu.type, set()).add(model_name(gpu.product or ""))
                else:
                    untyped.setdefault(name, set()).add(gpu)
                    newcomers.setdefault(gpu.type, set()).add(model_name(gpu.product))
            gpus.append(gpu)
        if name in nodes and tuple(gpus) != node.gpus:
            nodes[name] = replace(node, gpus=tuple(gpus))
    for name in sorted(untyped.keys() & nodes.keys()):
        gpus = [_typed(gpu, holders, newcomers) if gpu in untyped[name] else gpu for gpu in nodes[name].gpus]
        nodes[name] = replace(nodes[name], gpus=tuple(gpus))
    return replace(new, nodes=nodes)


def _is_the_same(known: Gpu | None, product: str) -> bool:
    if not known or known.slices is not None:
        return False
    # An earlier release kept only the type.
    return model_name(known.product) == model_name(product) if known.product else known.type == gpu_type(product)


def _typed(gpu: Gpu, holders: dict[str, set[str]], newcomers: dict[str, set[str]]) -> Gpu:
    product = gpu.product or ""
    model = model_name(product)
    own = sorted(kind for kind, models in holders.items() if models == {model})
    short = [gpu.type] if newcomers[gpu.type] == {model} else []
    kind = next((each for each in (*own, *short, model) if holders.get(each, {model}) == {model}), full_name(product))
    holders.setdefault(kind, set()).add(model)
    return replace(gpu, type=kind)
