"""Thousands of cycles in which anything may go wrong at any step."""

import random
from collections import Counter
from contextlib import suppress

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from stand_ins.burst import Burst
from stand_ins.cyclecloud import SIZES

ARRAYS = {
    "small": {"maxCount": 4, "ShutdownPolicy": "Deallocate"},
    "big": {"maxCount": 3, "sizes": ["Standard_F8s_v2"]},
    "files": {"Configuration": {"autoscale": {"enabled": False}}},
}
QUOTA = 26


class Crash(BaseException):
    pass


class Weather:
    def __init__(self, burst, seed):
        self.burst, self.dice, self.stormy, self.seen = burst, random.Random(seed), True, Counter()
        self.ran, self.submitted, self.ids = set(), set(), set()
        burst.fault, self._answer, burst.cloud.answer = self.fault, burst.cloud.answer, self.answer

    def happens(self, name, chance):
        happened = self.stormy and self.dice.random() < chance
        self.seen[name] += happened
        return happened

    def fault(self, moment):
        # Jobs also arrive and start between any two commands.
        if self.happens("job", 0.012):
            self.submitted.add(self.burst.submit(f"1:ncpus={self.dice.choice([1, 1, 2, 4, 8])}"))
            self.burst.pass_time()
        if self.happens("crash", 0.006):
            raise Crash
        return {"before": "drop", "after": "lose"}[moment] if self.happens(f"lost {moment}", 0.006) else None

    def answer(self, method, path, query, body):
        """The autoscaler's own requests must be within the limits, whatever the server would let through."""
        burst = self.burst
        if path[-1] == "shutdown":
            assert set(body["ids"]).isdisjoint(
                burst.really_on[key] for key, job in burst.server.jobs.items() if "node" in job
            )
            assert not any(
                vm.get("KeepAlive") or vm["Template"] == "files"
                for vm in burst.live.values()
                if vm["NodeId"] in body["ids"]
            )
        status, reply = self._answer(method, path, query, body)
        self.seen[path[-1]] += 1
        # An older server does not say that its one quota is the region's, so there it may have to refuse.
        if path[-1] == "create" and burst.cloud.family_cores:
            assert [each["added"] for each in reply["sets"]] == [each["count"] for each in body["sets"]]
        if path[-1] in ("create", "start"):
            held = Counter(
                vm["Template"]
                for vm in burst.cloud.nodes.values()
                if vm["TargetState"] == "Started" or vm["Status"] == "Stopping"
            )
            assert all(held[name] <= array.get("maxCount", 1) for name, array in ARRAYS.items())
            assert sum(SIZES[vm["MachineType"]] for vm in burst.live.values()) <= QUOTA
        return status, reply

    def one_cycle(self):
        burst = self.burst
        for name, vm in burst.live.items():
            if vm["NodeId"] not in self.ids and self.happens("failed boot", 0.15):
                burst.broken.add(vm["NodeId"])
            self.ids.add(vm["NodeId"])
            if vm["Template"] != "files" and self.happens("eviction", 0.01):
                # Its address, and so its hostname, goes to the very next VM.
                burst.cloud.addresses.insert(0, burst.cloud.nodes.pop(name)["PrivateIp"])
            vm["KeepAlive"] = self.stormy and vm.get("KeepAlive", False) != self.happens("keep alive", 0.01)
        if self.happens("restart", 0.02):
            burst.server.restart()
        burst.pass_time(20)
        alive = {vm["NodeId"] for vm in burst.live.values()}
        self.ran.update(burst.really_on)
        for key, job in list(burst.server.jobs.items()):
            if "node" in job and burst.really_on[key] in alive and self.dice.random() < 0.25:
                del burst.server.jobs[key]
        with suppress(*((Crash, MusterError) if self.stormy else ())):
            burst.scaler().cycle(dry_run=False)


@pytest.mark.parametrize("seed", range(4))
def test_no_busy_node_is_deleted_no_limit_passed_and_in_the_end_every_job_has_run_and_no_vm_is_left(tmp_path, seed):
    burst = Burst(tmp_path, ARRAYS, idle_timeout=50, boot_timeout=150)
    vars(burst.cloud).update(boot_seconds=30, stop_seconds=30, quota_cores=QUOTA)
    burst.cloud.family_cores = QUOTA if seed else None
    burst.cloud.add("files-1", "files")
    too_big = burst.submit("1:ncpus=9")
    weather = Weather(burst, seed)
    for _cycle in range(700):
        weather.one_cycle()
    weather.stormy, burst.broken = False, burst.broken & {vm["NodeId"] for vm in burst.live.values()}
    for _cycle in range(150):
        weather.one_cycle()
    assert all(
        weather.seen[each] >= 3 for each in ("crash", "lost before", "lost after", "eviction", "shutdown", "start")
    ), weather.seen
    assert weather.seen["failed boot"]
    assert weather.ran >= weather.submitted
    assert (list(burst.server.jobs), list(burst.live), burst.server.nodes) == ([too_big], ["files-1"], {})
