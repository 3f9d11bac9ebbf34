---
# The tests build the cluster themselves, once the stand-in for the head runs.
scenario:
  test_sequence: [destroy, create, verify, destroy]
verifier:
  name: testinfra
  additional_files_or_dirs:
    - ../../shared/lifecycle/test_*.py
    - ../../shared/readiness/test_*.py
