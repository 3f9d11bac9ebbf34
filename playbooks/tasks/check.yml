---
# Every part is checked once, before any host is contacted, so Ansible's own check per host is off.
- name: Check Slurm's part of the inventory
  ansible.builtin.import_role:
    name: muster.hpc.slurm_install
    tasks_from: check
    rolespec_validate: false

- name: Check PBS's part of the inventory
  ansible.builtin.import_role:
    name: muster.hpc.pbs_join
    tasks_from: check
    rolespec_validate: false

- name: Check Grid Engine's part of the inventory
  ansible.builtin.import_role:
    name: muster.hpc.gridengine_join
    tasks_from: check
    rolespec_validate: false

- name: Check HPC Pack's part of the inventory
  ansible.builtin.import_role:
    name: muster.hpc.hpcpack_join
    tasks_from: check
    rolespec_validate: false

- name: Check the autoscaler's part of the inventory
  ansible.builtin.import_role:
    name: muster.hpc.autoscale
    tasks_from: check
    rolespec_validate: false

- name: Check the apps
  ansible.builtin.import_role:
    name: muster.hpc.apps
    tasks_from: check
    rolespec_validate: false

- name: Check telemetry's part of the inventory
  ansible.builtin.import_role:
    name: muster.hpc.telemetry
    tasks_from: check
    rolespec_validate: false

- name: Check the machines' users and ports
  ansible.builtin.import_role:
    name: muster.hpc.cluster_base
    tasks_from: check
    rolespec_validate: false
