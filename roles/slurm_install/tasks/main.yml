---
- name: Check the inventory
  ansible.builtin.import_tasks: check.yml

- name: Look at the cluster before any change
  ansible.builtin.import_tasks: look_ahead.yml

- name: Prepare the machines, and open their firewalls
  ansible.builtin.import_role:
    name: muster.hpc.cluster_base
    rolespec_validate: false

- name: Build the cluster
  ansible.builtin.import_tasks: build.yml
