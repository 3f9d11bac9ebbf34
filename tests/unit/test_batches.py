from ansible_collections.muster.hpc.plugins.module_utils._core.batches import batched
from hypothesis import given
from hypothesis import strategies as st


@given(st.lists(st.integers()), st.integers(1, 9))
def test_batches_hold_every_item_in_order_and_only_the_last_is_short(items, size):
    batches = batched(iter(items), size)
    assert [item for batch in batches for item in batch] == items
    assert all(len(batch) == size for batch in batches[:-1])
    assert all(0 < len(batch) <= size for batch in batches[-1:])
