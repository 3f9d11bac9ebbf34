import os
import re

import pytest
from lab.cluster import Cluster
from lab.emulated import lab_named
from lab.hosts import CHECKOUT
from lab.library import Library
from lab.openpbs import offer_pbs
from lab.schedulers import BY_SCENARIO

# The contract comes before Slurm's GPUs and its backup controller, with which each join takes a restart.
FILE_ORDER = ("shared/slurm/test_[1-4]_*", "shared/joining/*", "shared/lifecycle/*", "shared/slurm/*", "*")


@pytest.fixture(scope="session", name="cluster")
def scenario_cluster(tmp_path_factory):
    """One cluster for all of a scenario's tests, which run in the order of their files' names."""
    return Cluster(lab_named(os.environ["MOLECULE_SCENARIO_NAME"]), tmp_path_factory.mktemp("cluster"))


@pytest.fixture(scope="session", name="scheduler")
def scenario_scheduler(cluster):
    return BY_SCENARIO[os.environ["MOLECULE_SCENARIO_NAME"]](cluster)


@pytest.fixture(scope="session", name="library")
def slurm_library_on_the_head(cluster):
    return Library(cluster)


@pytest.fixture(scope="session", name="site_variables")
def variables_of_a_joining_scenario(cluster):
    """Both schedulers need names that resolve both ways, which the lab's DNS does not give."""
    cluster.variables["hostname_hosts_file"] = True
    if os.environ["MOLECULE_SCENARIO_NAME"] == "pbs":
        cluster.variables |= offer_pbs(cluster)


def pytest_collection_modifyitems(items):
    """The tests that build a cluster come first, then the shared ones, and then the scenario's own."""

    def place(item):
        by_file = next(at for at, pattern in enumerate(FILE_ORDER) if item.path.match(pattern))
        return not item.get_closest_marker("builds"), by_file, item.path.name

    items.sort(key=place)


def pytest_runtest_logreport(report):
    """Scenarios run side by side and print much, so make repeats each failure at its end."""
    if report.failed:
        blamed = re.findall(r"(?m)^(?:[E>] .*|\S+\.py:\d+: .*)", report.longreprtext)
        said = [" ".join(each.split()) for each in re.findall(r"(?m)^(?:fatal|failed): .*(?:\n .*)*", report.capstdout)]
        lines = [f"FAILED in {report.when}: {report.nodeid}", *blamed[:12], *said[-2:]]
        with (CHECKOUT / ".lab" / f"{os.environ['MOLECULE_SCENARIO_NAME']}.failed").open("a") as summary:
            summary.writelines(f"{line[:1500]}\n" for line in lines)
