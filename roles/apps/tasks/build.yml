---
- name: Set up the hosts that no earlier probe found complete
  ansible.builtin.include_tasks: host.yml
  when: inventory_hostname in muster_apps.hosts and 'apps' not in muster_host.complete | default([])

- name: See that the session folder is shared
  muster.hpc._apps_storage:
  run_once: true
  when: muster_apps.hosts | length > 1
