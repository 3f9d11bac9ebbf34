---
- name: Check the inventory
  ansible.builtin.import_tasks: check.yml

- name: Install the apps
  ansible.builtin.import_tasks: build.yml
