---
# slurm_options and slurm_debian12 run check mode on bare hosts.
scenario:
  test_sequence: [destroy, create, converge, verify, destroy]
verifier:
  name: testinfra
  directory: ../shared/slurm
  additional_files_or_dirs:
    - ../lifecycle/test_*.py
