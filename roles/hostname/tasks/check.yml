---
- name: Work out each host's name
  muster.hpc._inventory:
    family: hostname
  run_once: true
  register: muster_names
