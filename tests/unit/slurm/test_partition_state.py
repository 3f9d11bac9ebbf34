import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.client import Slurm
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from stand_ins.machine import ScriptedRunner, fake_prefix

SLOW = Reply(1, "", "slurm_update error: Socket timed out on send/recv operation")
REFUSED = Reply(1, "", "slurm_update error: Invalid partition name specified")


def open_with(folder, replies):
    runner = ScriptedRunner(scontrol=lambda arguments, environment: replies.pop(0))
    Slurm(Installation(runner, fake_prefix(folder, ["scontrol"]))).set_partition_state("all", "UP")


def test_a_partition_is_opened_although_the_controller_is_slow_at_first(tmp_path):
    open_with(tmp_path, replies := [SLOW, SLOW, ""])
    assert replies == []


@pytest.mark.parametrize(("reply", "tries"), [(SLOW, 6), (REFUSED, 1)])
def test_the_tries_end(tmp_path, reply, tries):
    with pytest.raises(MusterError, match=reply.stderr):
        open_with(tmp_path, replies := [reply] * 10)
    assert len(replies) == 10 - tries
