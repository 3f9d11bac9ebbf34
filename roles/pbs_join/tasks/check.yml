---
- name: Check the inventory
  muster.hpc._inventory:
    family: pbs
  run_once: true
  register: muster_pbs
