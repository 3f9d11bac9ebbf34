---
- name: Check the inventory
  muster.hpc._inventory:
    family: cluster_base
  run_once: true
  register: muster_cluster_base
