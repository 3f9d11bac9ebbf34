"""The jobs' scripts. Each prints lines of a mark, a key and a value, and needs no shared folder."""

from __future__ import annotations

import re
import shlex

from ..software.spec import ENTERPRISE_MPI, MODULES_SCRIPT
from .spec import Declared

_MARK = "muster-verify"
_START = f"""say() {{ echo "{_MARK} $1 $2"; }}
one_line() {{ tr '\\n' ' ' | tail -c 300; }}
try() {{
    if said=$(timeout 60 bash -ec "$2" 2>&1); then say "$1" ok
    else say "$1" "$(echo "${{said:-it failed}}" | one_line)"; fi
}}
export work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
"""
# The best of many short spells, which another job on the node does not slow.
_SPEED = """import time
def spell():
    began = time.perf_counter()
    sum(range(50000))
    return time.perf_counter() - began
print(min(spell() for each in range(200)))"""
_MODULE = f""". {MODULES_SCRIPT}
printf '#%%Module\\nsetenv MUSTER_LOADED yes\\n' > "$work/{_MARK}"
module use "$work"
module load {_MARK}
[ "$MUSTER_LOADED" = yes ] || {{ echo "module load did nothing"; exit 1; }}
"""
# An image of empty folders, which borrows the node's /usr. So nothing is fetched.
_CONTAINER = """cd "$work"; mkdir -p image/{usr,dev,etc,home,mnt,proc,sys,tmp}
touch image/inside image/etc/{passwd,group,hosts,resolv.conf}
for each in bin lib lib64; do ln -s "usr/$each" "image/$each"; done
if command -v apptainer > /dev/null; then apptainer --silent exec --no-home --pwd / --bind /usr image test -e /inside
else ch-run --bind /usr:/usr "$work/image" -- test -e /inside; fi
"""
_PING_PONG = f"""#include <mpi.h>
#include <stdio.h>
static char message[1 << 20];
int main(void) {{
    int rank, size;
    double best = 1e9;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int round = 0; size == 2 && round < 20; round++) {{
        double began = MPI_Wtime();
        if (!rank) MPI_Send(message, sizeof message, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(message, sizeof message, MPI_CHAR, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank) MPI_Send(message, sizeof message, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
        if (MPI_Wtime() - began < best) best = MPI_Wtime() - began;
    }}
    if (!rank) printf("{_MARK} size %d\\n{_MARK} seconds %g\\n", size, best);
    return MPI_Finalize();
}}
"""
_COMPILE = f'PATH="$PATH:{ENTERPRISE_MPI}" mpicc -o "$work/ping" -x c - <<< {shlex.quote(_PING_PONG)}'
SPEED = f'{_START}say seconds "$(python3 -ISc {shlex.quote(_SPEED)})"\n'
PAIR = f'{_START}{_COMPILE} && "$work/ping"\n'


def for_a_node(user: str, declared: Declared, module: str, has_gpus: bool) -> str:
    name = shlex.quote(user)
    lines = [SPEED, f'say ids "$(id -u {name} 2>/dev/null) $(id -G {name} 2>/dev/null)"']
    checks = {}
    if declared.mounts:
        test = 'findmnt --mountpoint "$each" > /dev/null || { echo "$each is not mounted"; exit 1; }'
        answers = 'timeout 15 stat -f "$each" > /dev/null || { echo "$each gives no answer"; exit 1; }'
        wake_automounter = 'timeout 15 test -e "$each/." || true'
        checks["mounts"] = f"for each in {shlex.join(declared.mounts)}; do {wake_automounter}; {test}; {answers}; done"
    if declared.has_modules:
        checks["module"] = _MODULE + (f"module load {shlex.quote(module)}" if module else "")
    if declared.has_containers:
        checks["container"] = _CONTAINER
    if declared.has_mpi:
        checks["mpi"] = _COMPILE
    lines += [f"try {check} {shlex.quote(script)}" for check, script in checks.items()]
    if has_gpus:
        listing = "if command -v nvidia-smi > /dev/null; then timeout 60 nvidia-smi -L; else ls /dev/dri/renderD*; fi"
        lines.append(f"say gpus \"$({{ {listing}; }} 2>/dev/null | grep -cE '^(GPU | +MIG |/dev/)')\"")
    return "\n".join([*lines, ""])


def said_in(printed: str) -> dict[str, str]:
    return {key: value.strip() for key, value in re.findall(rf"(?m)^{_MARK} (\w+) (.*)$", printed)}
