---
# The tests build the cluster themselves, since they watch the first run.
scenario:
  test_sequence: [destroy, create, verify, destroy]
verifier:
  name: testinfra
  additional_files_or_dirs:
    - ../../shared/joining/test_*.py
    - ../../shared/lifecycle/test_*.py
    - ../../shared/care/test_*.py
    - ../../shared/readiness/test_*.py
