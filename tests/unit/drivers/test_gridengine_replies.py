"""What a real Grid Engine answered in the lab. lab/record_replies.py sets the scene, and records it."""

from pathlib import Path

from ansible_collections.muster.hpc.plugins.module_utils._drivers.gridengine import replies
from ansible_collections.muster.hpc.plugins.module_utils._drivers.gridengine.complexes import Complex, ComplexTable


def recorded(name):
    return (Path(__file__).with_name("replies") / "gridengine-8.1.9" / name).read_text()


def test_qstat_shows_a_busy_host_a_disabled_one_and_the_master_without_a_daemon():
    instances, _jobs = replies.parse_qstat(recorded("qstat.xml"))
    assert {each.host: (each.queue, each.state, each.used_slots, each.jobs) for each in instances} == {
        "head": ("all.q", "u", 0, ()),
        "n1": ("all.q", "", 1, ("1",)),
        "n2": ("all.q", "d", 0, ()),
    }


def test_qstat_shows_a_running_job_a_held_array_and_a_job_for_later():
    _instances, jobs = replies.parse_qstat(recorded("qstat.xml"))
    running, array, later = sorted(jobs, key=lambda job: job.id)

    assert (running.name, running.user, running.state) == ("running", "researcher", "r")
    assert (running.hosts, running.running_in, running.slots) == (("n1",), ("all.q",), 1)
    assert running.requests == {"hostname": "n1", "disk": "1G"}
    assert running.start_time > 1_700_000_000
    assert (array.name, array.state, array.tasks, array.queues) == ("<odd>&", "hqw", 4, ("all.q",))
    assert (later.state, later.hosts, later.start_time) == ("qw", (), None)
    assert later.submit_time > 1_700_000_000


def test_qstat_names_the_job_whose_start_time_lies_ahead():
    assert replies.parse_job_numbers(recorded("not_yet_due.xml")) == {"3"}


def test_qhost_shows_what_is_left_of_a_consumable():
    values = replies.parse_qhost(recorded("qhost.xml"))
    assert (values["n1"], values["n2"], values["head"]) == ("disk=3.000G", "disk=4.000G", "")


def test_qrstat_shows_the_hosts_of_a_reservation():
    assert replies.parse_reservations(recorded("reservations.xml")) == {"1": ["n1"]}


def test_qconf_shows_two_hosts_with_lines_that_go_on():
    hosts = replies.parse_objects(recorded("hosts.txt"), "hostname")
    assert list(hosts) == ["n1", "n2"]
    assert replies.assignments(hosts["n1"]["complex_values"]) == {"disk": "4G"}
    assert replies.assignments(hosts["n2"]["load_values"]).keys() >= {"load_avg", "arch", "np_load_long"}
    assert replies.listed(hosts["n2"]["projects"]) == []


def test_qconf_shows_a_queue_with_slots_for_each_host():
    queue = replies.parse_objects(recorded("queue.txt"), "qname")["all.q"]
    assert replies.listed(queue["hostlist"]) == ["@allhosts"]
    assert replies.overrides(queue["slots"]).keys() >= {"n1", "n2"}


def test_qconf_shows_the_complexes():
    table = ComplexTable.parse(recorded("complexes.txt"))
    assert list(table.by_name) == ["arch", "disk", "h_rt", "slots"]
    assert table.by_name["disk"] == Complex("disk", "disk", "MEMORY", "<=", "YES", "JOB", "0", "0")
    assert table.consumables.keys() == {"disk", "slots"}
    assert table.find("s").name == "slots"
