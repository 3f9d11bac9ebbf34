"""The order in which a Slurm cluster is built. The day-two jobs use its steps too."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..._core.codec import encode
from ..._core.errors import MusterError
from ..._core.hostlist import expand, fold
from ..._core.records import dataclass
from ..._engine.lifecycle import Wanted
from ..._engine.mass_removal import Removal
from ..._engine.outcome import Change, Outcome
from ..._engine.running import converging
from ..._engine.running.caller import Caller
from ..._engine.running.departures import RosterDue, note_removed
from ..._engine.running.run import Changes, Run
from ..._engine.running.steps import Once, Step, on_one_host
from ..._engine.schedulers import JOIN_SECONDS, NodeOrder, SchedulerFamily, join_nodes, order_nodes
from . import head_calls
from .defaults import MOST_TOKEN_SECONDS
from .foreseeing import accept, consent_of, note_plan, plan_so_far
from .head import Head
from .head_calls import Planned
from .inspection import BASE, DAEMONS_STAGE, INSTALL
from .keys import KEY_NAMES
from .live import Live
from .notes import Objections, PrimaryClock, check_has_cluster
from .preview import Proposal
from .spec import CloudNodes, HeadSettings, HostSpec, NodeNow, SlurmCluster, SlurmFacts, Survey

_REHEARSE = "Rehearse the change to Slurm's configuration"


@dataclass(frozen=True)
class ConfigurationChanged:
    """Noted by the step that changed it, or that would in check mode."""

    had_accounting: bool


@dataclass(frozen=True)
class EnforcementHeld:
    """Noted while AccountingStorageEnforce waits for the accounts."""


def _is_held(run: Run) -> bool:
    return run.find(EnforcementHeld) is not None


def _needs_plan(run: Run) -> bool:
    objections = run.recall(Objections)
    return objections.may_change or bool(objections.refusal or objections.accounts.job_count)


class Building:
    """With `new_keys`, the keys that the admin supplies may differ from the cluster's, as for a restore."""

    def __init__(self, family: SchedulerFamily[SlurmCluster, HostSpec], run: Run, new_keys: bool = False) -> None:
        self.family, self.run, self.new_keys = family, run, new_keys
        self.cluster = run.cluster(family)

    def look_step(self, with_preview: bool = False) -> Once:
        return Once(
            "Slurm's controller", lambda run: self.look(with_preview), self.cluster.primary, waits_for="slurmctld"
        )

    def plan_step(self) -> Once:
        """For site.yml, after the preview. A refusal is left to the gate."""
        return Once(_REHEARSE, self._plan_for_the_gate, self.cluster.primary, _needs_plan, "the rehearsal")

    def refusing_step(self) -> Once:
        """For a job that has no preview and no gate."""
        primary = self.cluster.primary
        return Once(_REHEARSE, lambda run: accept(run, primary, self._plan()), primary, waits_for="the rehearsal")

    def preparing_steps(self) -> list[Step]:
        """Give each host what the daemons need."""
        primary = self.cluster.primary
        return [
            converging.stage_step(self.family, INSTALL),
            Once("Make Slurm's keys", lambda run: self._make_keys(), primary, lambda run: self._may_lack_keys()),
            Once(
                "Fetch Slurm's keys",
                lambda run: self._fetch_keys(),
                primary,
                lambda run: self._hands_out(),
                reveals=True,
            ),
            converging.stage_step(self.family, BASE),
        ]

    def running_steps(self) -> list[Step]:
        """Run the daemons."""
        primary, answer = self.cluster.primary, "slurmctld to take the configuration"
        steps: list[Step] = [self.slurmdbd_step()] if self.cluster.database else []
        steps.append(
            Once("Run slurmctld on the wanted configuration", lambda run: self._configure(), primary, waits_for=answer)
        )
        if self.cluster.has_accounts:
            steps += [
                Once("Apply Slurm's accounts", lambda run: self._apply_accounts(), primary, waits_for="sacctmgr"),
                Once("Enforce Slurm's accounts", lambda run: self._enforce(), primary, _is_held, answer),
            ]
        return [
            *steps,
            converging.stage_step(self.family, DAEMONS_STAGE),
            Once("Join Slurm's nodes", lambda run: self._join(), primary, waits_for="the nodes to answer slurmctld"),
        ]

    def slurmdbd_step(self) -> Once:
        title, answer = "Run slurmdbd on its database", "slurmdbd to answer"
        return on_one_host(title, lambda run: self._run_slurmdbd(), self.cluster.database, waits_for=answer)

    def on_primary(self, secrets: Mapping[str, str] | None = None, unseen: bool = False) -> Caller[Head]:
        return self.run.on(self.cluster.primary, secrets, unseen).using(self.cluster.location)

    def hosts_by_node(self) -> dict[str, str]:
        """Of the compute nodes that are still in the run."""
        hosts = self.run.hosts(self.family)
        return {node: name for name in hosts if (node := self.run.host(self.family, name).own.node_name)}

    def supplied_keys(self) -> dict[str, str]:
        primary = self.run.inventory.variables("slurm", self.cluster.primary)
        return {name: key for name in KEY_NAMES if (key := primary[f"slurm_{name}_key"])}

    def look(self, with_preview: bool = False) -> None:
        run, cluster, settings = self.run, self.cluster, self.run.recall(HeadSettings)
        expected = head_calls.Expected(
            cluster.shared.slurm_user,
            cluster.state_folder,
            {} if self.new_keys else settings.supplied_keys,
            settings.config["partitions"],
            settings.config["listed_nodes"],
            {key: settings.config[key] for key in ("lost_order", "controllers", "defaults")},
        )
        proposal = Proposal(self.config_options(), settings.prune_nodes, settings.accounts) if with_preview else None
        caller = self.on_primary()
        looked = caller.call(head_calls.look, expected, proposal)
        run.note(PrimaryClock(caller.clock_offset))
        foreseen = looked.preview
        run.note(Objections(foreseen.removals, foreseen.refusal, foreseen.may_change, foreseen.accounts))
        self._tell_hosts(looked.live, foreseen.new_programs, foreseen.jobs_by_node)

    def config_options(self, hosts: Iterable[str] | None = None) -> dict[str, Any]:
        """Those of slurm_config, with what these hosts have shown so far. By default, all that are still in the run."""
        run, config = self.run, self.run.recall(HeadSettings).config
        nodes, hostnames, have_pmix = {}, {}, []
        for name in run.hosts(self.family) if hosts is None else hosts:
            host = run.host(self.family, name)
            facts = converging.facts_of(run, self.family, name, SlurmFacts) or SlurmFacts("")
            hostnames[name] = facts.hostname
            if host.own.has("compute", "login"):
                have_pmix.append(facts.pmix)
            if host.node:
                nodes[host.own.node_name] = {**host.node, **_detected(host, facts)}
        controllers = [{**each, "hostname": hostnames.get(each["name"])} for each in config["controllers"]]
        pmix = bool(have_pmix) and all(have_pmix)
        return {**config, "controllers": controllers, "nodes": nodes, "pmix": pmix, "nodes_were_probed": True}

    def _plan(self) -> Planned:
        run, settings = self.run, self.run.recall(HeadSettings)
        options = {
            **self.config_options(),
            "holds_enforcement": self.cluster.has_accounts,
            "awaits_packages": self._awaits_packages(),
            "records_refusal": not run.dry_run,
            "faulty_nodes": [
                node
                for node, host in self.hosts_by_node().items()
                if converging.latest_look(run, self.family, host).fault
            ],
        }
        proposal = Proposal(options, settings.prune_nodes, None)
        return self.on_primary().call(head_calls.plan, self.cluster.state_folder, proposal)

    def _plan_for_the_gate(self, run: Run) -> None:
        objections = run.recall(Objections)
        planned = self._plan() if objections.may_change else Planned()
        refusal = planned.plan.refusal or objections.refusal
        plan = replace(planned.plan.with_accounts(objections.accounts), refusal=refusal)
        note_plan(run, replace(planned, plan=plan))
        run.note(replace(objections, refusal=refusal))
        if not refusal:
            run.warn(*plan.findings)
        elif not (planned.plan.refusal or run.dry_run):
            subject = "accounts" if objections.accounts.refusal else "configuration"
            self.on_primary().call(head_calls.record_refusal, replace(planned, plan=plan), subject)

    def _awaits_packages(self) -> bool:
        run, primary = self.run, self.cluster.primary
        # Of any family: a new autoscaler, too, has yet to define its nodes.
        probed = [family for family in run.families if run.is_alive(primary) and run.has(family, primary)]
        return any(INSTALL.name in converging.latest_look(run, family, primary).due for family in probed)

    def _tell_hosts(self, live: Live, new_programs: list[str], jobs_by_node: Mapping[str, list[str]]) -> None:
        """Notes what each host is sent. If that has changed, each is looked at again."""
        run, earlier = self.run, self.run.find(Live)
        if earlier == live:
            return
        run.note(live)
        same_for_all = replace(live, nodes="", removed="", devices={}, files={})
        run.note(Survey(same_for_all, run.store.attach(live.files), new_programs))
        defined, removed = set(expand(live.nodes)), set(expand(live.removed))
        for node, host in self.hosts_by_node().items():
            run.note(
                NodeNow(node in defined, node in removed, live.devices.get(node, []), jobs_by_node.get(node, [])), host
            )
        converging.forget_looks(run, self.family)
        hosts = run.nodes(self.family)
        note_removed(run, self.family, {node: hosts.get(node, "") for node in removed})

    def _may_lack_keys(self) -> bool:
        """Also if this run has changed the primary controller: a new one has yet to find the cluster's state."""
        lacks_keys = self.run.recall(Survey).live.key_digests.keys() != set(KEY_NAMES)
        return not self.run.dry_run and (lacks_keys or bool(self.run.recall_or(Changes(), self.cluster.primary).made))

    def _make_keys(self) -> None:
        run, primary = self.run, self.cluster.primary
        if not run.is_alive(primary):
            for host in run.hosts(self.family):
                try:
                    check_has_cluster(run, self.cluster, host)
                except MusterError as fault:
                    run.fail({host: str(fault)})
            return
        if run.on(primary, self.supplied_keys()).call(head_calls.make_keys, self.cluster):
            run.record(primary, Outcome([Change("make", "the cluster's keys")]))
        self.look()

    def _hands_out(self) -> bool:
        hosts = [] if self.run.dry_run else self.run.hosts(self.family)
        return any(converging.is_due(self.run, self.family, BASE, host) for host in hosts)

    def _fetch_keys(self) -> None:
        self.run.returned["secrets"] = self.on_primary(unseen=True).call(
            head_calls.reveal_keys, self.cluster.state_folder
        )

    def _run_slurmdbd(self) -> None:
        run, name = self.run, self.cluster.database
        password = run.inventory.variables("slurm", name)["slurm_database_password"]
        caller = run.on(name, {"password": password} if password else {})
        outcome = caller.call(head_calls.run_slurmdbd, self.cluster, run.host(self.family, name))
        run.record(name, outcome)
        if outcome.changes and not run.dry_run:
            converging.forget_looks_at(run, name)

    def _enforce(self) -> None:
        if self.run.dry_run:
            self.run.record(self.cluster.primary, Outcome([Change("enforce", "the declared accounts and limits")]))
        else:
            self._configure(enforces=True)

    def _configure(self, enforces: bool = False) -> None:
        run, was_built = self.run, bool(self.run.recall(Survey).live.slurm_conf_digest)
        had_accounting = run.recall(Live).settings.get("AccountingStorageType", "").endswith("slurmdbd")
        prunes = not enforces and run.recall(HeadSettings).prune_nodes
        if prunes and self._replaces_nodes():
            # Else a queued job would lack the old nodes before it has the new ones.
            first = self._transact(enforces, keeps_plan=True)
            run.record(self.cluster.primary, replace(first.outcome, warnings=[]))
            if first.outcome.changes:
                run.note(ConfigurationChanged(had_accounting))
        pruned = prunes and self._prune()
        configured = self._transact(enforces, keeps_plan=enforces or pruned)
        if configured.enforcement_is_held:
            run.note(EnforcementHeld())
        if was_built and not run.dry_run and _limits_tokens_now(configured.outcome):
            run.advise("Users' tokens now last 8 hours at most. To end the older ones, run rotate_keys -e rotate=jwt.")
        run.record(self.cluster.primary, configured.outcome)
        self._tell_hosts(self._foreseen(configured) if run.dry_run and was_built else configured.live, [], {})
        if configured.outcome.changes or pruned:
            run.note(ConfigurationChanged(had_accounting))
            converging.forget_looks(run, self.family)
        if configured.failed_nodes:
            hosts = self.hosts_by_node()
            run.fail({hosts[node]: fault for node, fault in configured.failed_nodes.items() if node in hosts})
        if not was_built and not run.dry_run:
            login = (run.inventory.group("slurm_login") or [self.cluster.primary])[0]
            run.advise(f"Try the new cluster as a user: ssh {login} srun hostname")

    def _replaces_nodes(self) -> bool:
        live = self.run.recall(Live)
        defined, listed = set(expand(live.nodes)), set(expand(self.run.recall(HeadSettings).config["listed_nodes"]))
        new = self.hosts_by_node().keys() - defined - set(expand(live.removed))
        return not self.run.dry_run and live.running and bool(new and defined - listed)

    def _transact(self, enforces: bool, keeps_plan: bool) -> head_calls.Configured:
        """With `keeps_plan` it is only a part of the run's change, which the earlier plan has whole."""
        run, primary, earlier = self.run, self.cluster.primary, plan_so_far(self.run)
        cloud, has_plan = run.find(CloudNodes), earlier.action != "none"
        options = {
            **self.config_options(),
            "cloud": cloud.definitions if cloud else None,
            "holds_enforcement": self.cluster.has_accounts and not enforces,
            "planned": encode(earlier),
            "awaits_packages": run.dry_run and self._awaits_packages(),
            "skips_rehearsal": run.dry_run and has_plan and keeps_plan,
        }
        configured = self.on_primary().call(head_calls.run_slurmctld, options, run.dry_run)
        plan = configured.planned.plan
        if plan.refusal:
            accept(run, primary, configured.planned)
        if not (has_plan and (keeps_plan or plan.action == "none" or plan == earlier)):
            note_plan(run, replace(configured.planned, plan=plan.with_accounts(run.recall(Objections).accounts)))
        return configured

    def _foreseen(self, configured: head_calls.Configured) -> Live:
        """For check mode, where the hosts are compared before slurm.conf is written and slurmctld has sent it out."""
        run, primary, earlier = self.run, self.cluster.primary, self.run.recall(Live).slurm_conf_digest
        has_rest = run.is_alive(primary) and run.host(self.family, primary).own.has("rest")
        if has_rest and configured.live.slurm_conf_digest != earlier:
            run.record(primary, Outcome([Change("restart", "slurmrestd")]))
        return replace(configured.live, slurm_conf_digest=earlier)

    def _prune(self) -> bool:
        """Removes the nodes that have left the inventory. A busy one stays drained, and a later run removes it."""
        run, live, listed = self.run, self.run.recall(Live), self.run.recall(HeadSettings).config["listed_nodes"]
        left = Removal.between("nodes", expand(live.nodes), expand(listed)).going
        if left and not listed:
            run.warn(f"The inventory has no compute node at all, so {fold(left)} is not pruned.")
        if not (left and listed and live.running):
            return False
        options = {**self._consent(), "planned": encode(plan_so_far(run))}
        wanted = Wanted("absent", "left the inventory")
        order = NodeOrder(left, wanted, None, vars(self.cluster.location), options=options)
        result = order_nodes(run, self.family, self.cluster.primary, order, {})
        busy = [name for name, node in result.nodes.items() if node.state in ("draining", "drained")]
        faults = " ".join(result.failed_nodes.values())
        if set(result.failed_nodes) - set(busy):
            raise MusterError(faults)
        if busy:
            run.warn(f"{fold(busy)} is drained, and is pruned by a later run. {faults}")
        if gone := [name for name in result.changed_nodes if name not in busy]:
            run.note(RosterDue())
            run.advise(self.family.if_not_reached.format(nodes=fold(gone)))
        return bool(result.changed_nodes)

    def _consent(self) -> dict[str, Any]:
        return consent_of(self.run.inventory.variables("slurm", self.cluster.primary))

    def _join(self) -> None:
        run, hosts = self.run, self.hosts_by_node()
        if run.dry_run:
            # slurmctld can be asked only about the nodes that it has.
            live = run.recall(Live)
            known = set() if run.find(ConfigurationChanged) else {*expand(live.nodes), *expand(live.removed)}
            hosts = {node: host for node, host in hosts.items() if node in known}
        order = NodeOrder(list(hosts), Wanted("present"), JOIN_SECONDS, vars(self.cluster.location))
        join_nodes(run, self.family, self.cluster.primary, order, hosts)

    def _apply_accounts(self) -> None:
        run, accounts = self.run, self.run.recall(HeadSettings).accounts
        if run.dry_run and (changed := run.find(ConfigurationChanged)) is not None:
            # Where there is a slurmdbd to ask already, the plan has the accounts' changes.
            if not changed.had_accounting:
                run.warn("slurm_accounts is not previewed, since it depends on the change to slurm.conf.")
        elif accounts:
            outcome = self.on_primary().call(head_calls.apply_accounts, accounts, run.dry_run, _is_held(run))
            run.record(self.cluster.primary, outcome)


def _limits_tokens_now(outcome: Outcome) -> bool:
    limit = f"max_token_lifespan={MOST_TOKEN_SECONDS}"
    return any(limit in diff.after and "max_token_lifespan" not in diff.before for diff in outcome.diffs)


def _detected(host: HostSpec, facts: SlurmFacts) -> dict[str, Any]:
    if not host.detects_hardware:
        return {"exclusive": True}
    found = {"hardware": facts.hardware, "gpus": facts.gpus, "scratch": facts.scratch}
    return {key: encode(value) for key, value in found.items()} if facts.hardware else {}
