"""The message that makes a shadow's scheduler run at once.

slurmctld schedules on a timer, for the first time three seconds after its start, and no client can ask for a pass.
It also does whenever a node reports the end of a job's epilog, even of a job that it does not know. A slurmctld that
turns the message down only loses that time.
"""

from __future__ import annotations

import struct

# From slurm_protocol_common.h. Since 25.11, an unknown job leads to no pass.
PROTOCOLS = {(22, 5): 38, (23, 2): 39, (23, 11): 40, (24, 5): 41, (24, 11): 42, (25, 5): 43}
_EPILOG_COMPLETE, _AUTH_MUNGE = 6012, 101
# The version, no flags, the type and the body's length. Then nothing to forward, no replies and no address.
_HEADER = struct.Struct("!H2xHI6x")
# Job 0 ended with status 0 on a node with no name.
_BODY = bytes(12)


def epilog_complete(release: tuple[int, int], credential: str) -> bytes:
    """`credential` is one of munge's, made by root."""
    text = credential.encode() + b"\0"
    header = _HEADER.pack(PROTOCOLS[release] << 8, _EPILOG_COMPLETE, len(_BODY))
    message = header + struct.pack("!II", _AUTH_MUNGE, len(text)) + text + _BODY
    return struct.pack("!I", len(message)) + message
