---
- name: Check the inventory
  muster.hpc._inventory:
    family: hpcpack
  run_once: true
  register: muster_hpcpack
