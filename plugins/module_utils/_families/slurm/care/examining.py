"""Slurm's steps in the playbook doctor."""

from __future__ import annotations

from dataclasses import replace

from ...._engine.jobs.doctor import add_head_findings
from ...._engine.running import converging
from ...._engine.running.run import Run
from ...._engine.running.steps import Once
from ..building import Building
from ..spec import HeadSettings, NodeNow, SlurmFacts
from . import doctor


class Examining(Building):
    def before_hosts(self) -> list[Once]:
        return [
            self.look_step(),
            Once("Slurm's nodes, as the controller sees them", self._examine, self.cluster.primary),
        ]

    def after_hosts(self) -> list[Once]:
        return [Once("Compare Slurm's configuration with the inventory", self._compare, self.cluster.primary)]

    def _examine(self, run: Run) -> None:
        diagnosis = self.on_primary().call(doctor.examine_cluster)
        add_head_findings(run, {self.cluster.primary: diagnosis.findings})
        add_head_findings(run, diagnosis.node_findings)
        run.warn(*diagnosis.notices)
        for node, host in self.hosts_by_node().items():
            run.note(replace(run.recall_or(NodeNow(), host), defined=diagnosis.nodes.get(node)), host)

    def _compare(self, run: Run) -> None:
        answered = [host for host in run.hosts(self.family) if converging.facts_of(run, self.family, host, SlurmFacts)]
        options, accounts = self.config_options(answered), run.recall(HeadSettings).accounts
        findings = self.on_primary().call(doctor.compare_configuration, options, accounts)
        add_head_findings(run, {self.cluster.primary: findings})
