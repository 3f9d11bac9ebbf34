---
# The tests build the clusters themselves, once the stand-in for CycleCloud runs.
scenario:
  test_sequence: [destroy, create, verify, destroy]
