---
- name: Check the inventory
  muster.hpc._inventory:
    family: gridengine
  run_once: true
  register: muster_gridengine
