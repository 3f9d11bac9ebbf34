---
- name: Check the inventory
  ansible.builtin.import_tasks: check.yml

- name: Prepare the machines
  ansible.builtin.import_tasks: build.yml
