---
- name: Check the inventory
  ansible.builtin.import_tasks: check.yml

- name: Refuse a run that is not for this cluster
  ansible.builtin.import_tasks: gate.yml

- name: Prepare the machines
  ansible.builtin.import_tasks: build.yml
