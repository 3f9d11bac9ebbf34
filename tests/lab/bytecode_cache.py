"""Runs in each Python of a scenario's host, and keeps what zipimport compiles.

Ansible sends every module call its library as source, and compiling that again each time is a quarter of the
scenarios' work. The key is the source itself, so the code that runs is the same. Benchmarks do without this.
"""

import gc
import hashlib
import marshal
import zipimport
from contextlib import suppress
from pathlib import Path

FOLDER = Path("/var/cache/lab-bytecode")
compile_source = zipimport._compile_source


def compile_once(pathname, source):
    path = FOLDER / hashlib.sha256(source).hexdigest()
    with suppress(OSError, EOFError, ValueError):
        return marshal.loads(path.read_bytes())
    code = compile_source(pathname, source)
    with suppress(OSError):
        FOLDER.mkdir(exist_ok=True)
        path.write_bytes(marshal.dumps(code))
    return code


zipimport._compile_source = compile_once
# A module's process ends before its garbage matters.
gc.set_threshold(50_000)
