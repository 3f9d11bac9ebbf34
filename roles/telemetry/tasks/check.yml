---
- name: Check the inventory
  muster.hpc._inventory:
    family: telemetry
  run_once: true
  register: muster_telemetry
