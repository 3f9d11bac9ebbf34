---
- name: Write the configuration, and run the services
  ansible.builtin.include_tasks: main.yml
  vars:
    manifest_steps: "{{ muster_host.steps.daemons }}"
  when: muster_host.steps.daemons | length > 0
