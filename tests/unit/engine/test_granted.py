"""What Muster takes back of a scheduler's objects, and what it leaves."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining.granted import Granted, plan
from hypothesis import given, settings
from hypothesis import strategies as st


class Site:
    def __init__(self, **objects):
        self.objects, self.record = objects, {}

    def declare(self, declared, **options):
        due = plan(declared, self.objects, self.record, **options)
        for name, attributes in {**due.create, **due.change}.items():
            merged = {**self.objects.get(name, options.get("template", {})), **attributes}
            self.objects[name] = {key: value for key, value in merged.items() if value is not None}
        for name in due.delete:
            del self.objects[name]
        self.record = due.after
        return due


def test_an_attribute_that_is_no_longer_declared_gets_its_first_value_back():
    site = Site(q={"limit": "1", "other": "x"})
    site.declare({"q": {"limit": "2", "new": "y"}})
    site.declare({"q": {"limit": "3", "new": "y"}})
    site.declare({})
    assert (site.objects, site.record) == ({"q": {"limit": "1", "other": "x"}}, {})


def test_an_attribute_of_a_new_object_goes_back_to_the_templates():
    site = Site()
    site.declare({"q": {"limit": "2"}}, template={"limit": "INFINITY"})
    site.declare({"q": {}})
    assert site.objects == {"q": {"limit": "INFINITY"}}


def test_only_an_object_that_muster_made_is_deleted():
    site = Site(theirs={}, shared={})
    site.declare({"ours": {}, "shared": {"limit": "1"}})
    assert site.declare({}).delete == ["ours"]


def test_a_change_by_hand_is_undone_while_declared_and_stays_afterwards():
    site = Site(q={"limit": "1"})
    site.declare({"q": {"limit": "2"}})
    site.objects["q"]["limit"] = "9"
    assert site.declare({"q": {"limit": "2"}}).change == {"q": {"limit": "2"}}
    site.objects["q"]["limit"] = "9"
    assert not site.declare({})


def test_an_unset_variable_changes_nothing_and_forgets_nothing():
    site = Site()
    site.declare({"q": {"limit": "2"}})
    assert not site.declare(None)
    assert site.declare({}).delete == ["q"]


def test_an_object_that_the_site_made_after_ours_went_is_the_sites():
    site = Site()
    site.declare({"q": {}})
    site.declare({})
    site.objects["q"] = {}
    assert not site.declare({})


def test_values_are_compared_by_meaning():
    assert not Site(q={"limit": "60"}).declare({"q": {"limit": "060"}}, same=lambda key, a, b: int(a) == int(b))


@pytest.mark.parametrize("in_force", ["2", "3"])
def test_a_change_that_was_cut_short_is_still_taken_back(tmp_path, in_force):
    record = Granted(tmp_path / "granted.json")
    with record.carrying_out({"queue": plan({"q": {"limit": "2"}}, {"q": {"limit": "1"}}, {})}):
        pass
    due = plan({"q": {"limit": "3"}, "new": {}}, {"q": {"limit": "2"}}, record.read("queue"))
    with pytest.raises(OSError, match="cut"), record.carrying_out({"queue": due}):
        raise OSError("cut")
    due = plan({}, {"q": {"limit": in_force}, "new": {}}, record.read("queue"))
    assert (due.change, due.delete) == ({"q": {"limit": "1"}}, ["new"])


def test_a_cluster_that_declares_nothing_gets_no_file(tmp_path):
    with Granted(tmp_path / "granted.json").carrying_out({"queue": plan(None, {"q": {}}, {})}):
        pass
    assert not list(tmp_path.iterdir())


def objects(values):
    return st.dictionaries(st.sampled_from("pqr"), st.dictionaries(st.sampled_from("abc"), st.sampled_from(values)))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(objects("123"), st.lists(objects(["1", "2", None]), max_size=4))
def test_each_declaration_settles_at_once_and_none_leaves_a_trace(first, declarations):
    site = Site(**first)
    for declared in declarations:
        site.declare(declared)
        assert not site.declare(declared)
    site.declare({})
    assert (site.objects, site.record) == (first, {})
