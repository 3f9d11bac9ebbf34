---
- name: Set up the hosts that their scheduler's probe did not find complete
  ansible.builtin.include_tasks: host.yml
  when: inventory_hostname in muster_telemetry.hosts and 'telemetry' not in muster_host.complete | default([])
