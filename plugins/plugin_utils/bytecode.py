"""Importing this loads the library as Python loads any other code: from cached bytecode.

Ansible's own loader compiles a collection anew in every run. No other module than ours is affected.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path

_PREFIX = f"{__name__.rpartition('.plugin_utils.')[0]}.module_utils."
_FOLDER = Path(__file__).parents[1] / "module_utils"


class _LibraryFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not name.startswith(_PREFIX):
            return None
        source = _FOLDER / f"{name.removeprefix(_PREFIX).replace('.', '/')}.py"
        return spec_from_file_location(name, source) if source.is_file() else None


def _load_library() -> None:
    finder = _LibraryFinder()
    sys.meta_path.insert(0, finder)
    # Importing makes many objects, and none of them is garbage.
    gc.disable()
    try:
        import_module(f"{_PREFIX}_engine.running.parts")
        import_module(f"{_PREFIX}_families.jobs").all_jobs()
        # A family imports these late, to spare the hosts. Each of Ansible's processes would then compile them again.
        for source in (*_FOLDER.glob("_families/*/describe.py"), *_FOLDER.glob("_families/*/building.py")):
            import_module(f"{_PREFIX}_families.{source.parent.name}.{source.stem}")
    finally:
        gc.freeze()
        gc.enable()
        sys.meta_path.remove(finder)


_load_library()
