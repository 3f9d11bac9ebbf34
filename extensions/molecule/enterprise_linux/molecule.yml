---
# The tests build the cluster, once with EPEL's names and once with OpenHPC's.
scenario:
  test_sequence: [destroy, create, verify, destroy]
