---
- name: Check the inventory
  muster.hpc._inventory:
    family: slurm
  run_once: true
  register: muster_slurm
