---
# The test builds the cluster itself, once its issuer runs.
scenario:
  test_sequence: [destroy, create, verify, destroy]
