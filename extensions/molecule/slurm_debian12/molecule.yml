---
verifier:
  name: testinfra
  options:
    m: each_version
  additional_files_or_dirs:
    - ../../shared/slurm/test_*.py
