"""Answers a run's calls as new hosts would: every stage is due until it is applied, and nothing is refused."""

from dataclasses import replace

from ansible_collections.muster.hpc.plugins.module_utils._core.codec import encode
from ansible_collections.muster.hpc.plugins.module_utils._engine.calls import Answer, resolve
from ansible_collections.muster.hpc.plugins.module_utils._engine.outcome import Change, Outcome
from ansible_collections.muster.hpc.plugins.module_utils._engine.schedulers import NodeResult
from ansible_collections.muster.hpc.plugins.module_utils._engine.standing import Standing
from ansible_collections.muster.hpc.plugins.module_utils._engine.visit import Applied, Look, Probed
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.head_calls import Configured, Looked
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.live import Live
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.preview import Preview

from stand_ins.machine import InstantClock

KEYS = {"munge": "the cluster's munge key", "jwt": "the cluster's JWT key"}
_ALWAYS = {
    "_families.slurm.head_calls:reveal_keys": KEYS,
    "_families.slurm.head_calls:run_slurmdbd": Outcome(),
    "_families.slurm.head_calls:apply_accounts": Outcome(),
    "_engine.schedulers:change_nodes": NodeResult({}, [], {}, [], {}),
    "_families.joining:prepare_head": Outcome(),
    "_families.joining:removed_ids": {},
    "_families.cluster_base.ids:find_ids": {},
    "_families.certificates.authority:look": {},
    "_families.certificates.authority:keep": {"chain": "the authority's certificate"},
    "_families.telemetry.login:look": {},
    "_families.telemetry.login:keep": {"bcrypt": "a hash", "sha256": "a digest"},
    "_families.autoscale.hosts.setup:prepare_head": {"outcome": {}, "cloud": None},
    "_families.telemetry.access:keep_secrets": {"changed": False, "public_key": ""},
    "_families.telemetry.access:grant": {"changed": False},
    "_families.telemetry.access:verify": False,
    "_families.portal.notes:latest_changes": {},
    "_families.portal.notes:keep": None,
}


class NewHosts:
    """`live` is what Slurm's controller has."""

    def __init__(self, live=None):
        self.live, self._applied = live or Live(), set()

    def __call__(self, host, request):
        if request.function in _ALWAYS:
            result = _ALWAYS[request.function]
        else:
            result = getattr(self, request.function.partition(":")[2])(host, **request.arguments)
        return Answer(encode(result), clock=InstantClock().now())

    def probe(self, host, shares):
        return Probed(Standing(), [self.look_again(host, share) for share in shares])

    def look_again(self, host, share):
        stages = [stage.name for stage in resolve(share["family"]).stage_order]
        return Look([stage for stage in stages if (host, share["family"], stage) not in self._applied])

    def apply_stage(self, host, share, stage):
        is_due = stage in self.look_again(host, share).due
        self._applied.add((host, share["family"], stage))
        changes = [Change("apply", f"{stage} of {resolve(share['family']).name}")] if is_due else []
        return Applied(Outcome(changes), self.look_again(host, share))

    def look(self, host, expected, proposal):
        return Looked(self.live, Preview())

    def make_keys(self, host, cluster):
        had_keys, self.live = self.live.key_digests, replace(self.live, key_digests=dict.fromkeys(KEYS, "a digest"))
        return not had_keys

    def run_slurmctld(self, host, options, dry_run):
        changes = [] if self.live.running else [Change("start", "slurmctld")]
        self.live = replace(self.live, running=True, slurm_conf_digest="a digest")
        return Configured(Outcome(changes), {}, self.live)
