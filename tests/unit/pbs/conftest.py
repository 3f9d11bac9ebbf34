import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._drivers.pbs.client import Pbs
from ansible_collections.muster.hpc.plugins.module_utils._drivers.pbs.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining.admission import Admission, settings_by_node
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining.removals import Removals
from ansible_collections.muster.hpc.plugins.module_utils._engine.lifecycle import Wanted, converge
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs.nodes import PbsNodes
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix
from stand_ins.openpbs.commands import PROGRAMS, with_server_down
from stand_ins.openpbs.server import Server


class Site:
    def __init__(self, folder):
        self.server, self.up = Server("head", lambda name: name), True
        self.runner = ScriptedRunner(**{name: self._program(name) for name in PROGRAMS})
        fake_prefix(folder, PROGRAMS)
        self.pbs, self.removals = Pbs(self.runner, Installation(folder, folder)), Removals(folder / "removed.json")
        self.qmgr(
            "; ".join(
                f"create resource {name} type={kind},flag=h"
                for name, kind in (
                    ("note", "string"),
                    ("spot", "boolean"),
                    ("tags", "string_array"),
                    ("ratio", "float"),
                )
            )
        )

    def _program(self, name):
        def run(arguments, environment):
            return Reply(
                *(
                    PROGRAMS[name](self.server, arguments, environment["stdin"])
                    if self.up
                    else with_server_down(name, "head")
                )
            )

        return run

    def qmgr(self, directives):
        assert PROGRAMS["qmgr"](self.server, ["-a"], directives)[0] == 0

    def ensure(self, state, *names, resources=None, queue=None, per_node=None, admission=None, wait=None, **wanted):
        settings = settings_by_node({"resources": resources, "queue": queue}, per_node or {}, "resources")
        nodes = PbsNodes(self.pbs, settings, admission or Admission(check_dns=False), self.removals, state)
        return converge(nodes, names, Wanted(state, **wanted), InstantClock(), wait=wait, dry_run=False)


@pytest.fixture(name="site")
def pbs_site(tmp_path):
    return Site(tmp_path)
