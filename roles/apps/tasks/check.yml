---
- name: Check the inventory and the app files
  muster.hpc._inventory:
    family: apps
  run_once: true
  register: muster_apps
