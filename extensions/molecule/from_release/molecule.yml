---
# The tests build the cluster themselves, with an earlier release.
scenario:
  test_sequence: [destroy, create, verify, destroy]
