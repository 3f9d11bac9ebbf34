"""An srun that began before MessageTimeout was raised gives up while slurmctld is stopped."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.steps import Srun, parse_waiting
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.waiting_jobs import await_earlier_sruns
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.head import Head
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix


def step(label, state, pid, name="work"):
    return (
        f"StepId={label} UserId=1001 StartTime=Unknown TimeLimit=UNLIMITED State={state} Partition=batch NodeList=c01 "
        f"Nodes=1 CPUs=1 Tasks=1 Name={name} Network=(null) TRES=cpu=1 ResvPorts=(null) SrunHost:Pid=c01:{pid}\n"
    )


def waited(folder, steps_at):
    """The jobs that still wait, and after how many seconds."""
    clock = InstantClock(0)
    runner = ScriptedRunner(
        scontrol=lambda arguments, given: (
            steps_at(clock.now()) if "step" in arguments else "SlurmctldTimeout = 120 sec"
        ),
        systemctl=lambda *call: "ActiveState=active\nSubState=x\n",
    )
    head = Head(Installation(runner, fake_prefix(folder, runner.programs)), clock, folder / "lock")
    return await_earlier_sruns(head), clock.now()


@given(st.text(st.characters(codec="ascii", exclude_characters="\n")) | st.just("x State=PENDING SrunHost:Pid=c01:1"))
def test_a_name_changes_nothing(name):
    printed = step("7_3.TBD", "PENDING", 1, name) + step("7_3.0", "RUNNING", 2, name)
    assert parse_waiting(printed) == {Srun("7_3", "c01:1")}


def test_an_srun_that_has_its_step_by_now_is_not_waited_for(tmp_path):
    assert waited(tmp_path, lambda now: step("7.TBD", "PENDING", 1) + step("7.4", "RUNNING", 1)) == ([], 0)


def test_an_earlier_srun_is_waited_for_and_a_later_one_is_not(tmp_path):
    jobs, seconds = waited(tmp_path, lambda now: step("7.TBD", "PENDING", 1 if now < 129 else 2))
    assert (jobs, seconds) == ([], pytest.approx(130, abs=1))


def test_the_job_of_an_srun_that_goes_on_waiting_is_named(tmp_path):
    assert waited(tmp_path, lambda now: step("7.TBD", "PENDING", 1) + step("8.0", "RUNNING", 2))[0] == ["7"]
