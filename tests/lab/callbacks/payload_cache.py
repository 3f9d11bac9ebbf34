"""Keeps the modules that Ansible has packed from one of a scenario's runs to the next.

Finding and zipping their library is a fifth of a rerun's work on the control node. The key is the source and
Ansible's version, so the code that runs is the same. Benchmarks do without this.
"""

import gc
import hashlib
import os
import shutil
from pathlib import Path

from ansible import constants, release
from ansible.plugins.callback import CallbackBase

CHECKOUT = Path(__file__).resolve().parents[3]


class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "payload_cache"

    def v2_playbook_on_start(self, playbook):
        sources = b"".join(path.read_bytes() for path in sorted(CHECKOUT.glob("plugins/module*/**/*.py")))
        self._kept = CHECKOUT / ".lab/payloads" / f"{release.__version__}-{hashlib.sha256(sources).hexdigest()}"
        self._packed = Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache")
        self._kept.mkdir(parents=True, exist_ok=True)
        self._packed.mkdir(exist_ok=True)
        for path in self._kept.glob("ansible*"):
            shutil.copy(path, self._packed)
        # A worker ends before its garbage matters.
        gc.set_threshold(200_000)

    def v2_playbook_on_stats(self, stats):
        for path in self._packed.glob("ansible*"):
            if not (self._kept / path.name).exists():
                # Other scenarios read the folder meanwhile.
                Path(shutil.copy(path, self._kept / f".{os.getpid()}")).replace(self._kept / path.name)
