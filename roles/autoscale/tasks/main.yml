---
- name: Check the inventory
  ansible.builtin.import_tasks: check.yml

- name: Install the autoscaler
  ansible.builtin.import_tasks: build.yml
