---
- name: Check the inventory
  muster.hpc._inventory:
    family: autoscale
  run_once: true
  register: muster_autoscale
