---
- name: Check the inventory
  ansible.builtin.import_tasks: check.yml

- name: Prepare the machines, and open their firewalls
  ansible.builtin.import_role:
    name: muster.hpc.cluster_base
    rolespec_validate: false

- name: Install the autoscaler
  ansible.builtin.import_tasks: build.yml
