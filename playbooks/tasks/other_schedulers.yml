---
- name: Build PBS
  ansible.builtin.import_role:
    name: muster.hpc.pbs_join
    tasks_from: build
    rolespec_validate: false

- name: Build Grid Engine
  ansible.builtin.import_role:
    name: muster.hpc.gridengine_join
    tasks_from: build
    rolespec_validate: false

- name: Join HPC Pack's nodes
  ansible.builtin.import_role:
    name: muster.hpc.hpcpack_join
    tasks_from: build
    rolespec_validate: false
