---
- name: "{{ muster_step.title }}"
  muster.hpc._run:
    part: once
    at: "{{ muster_step.at }}"
  run_once: true
  delegate_to: "{{ muster_step.host or inventory_hostname }}"
  register: muster_chosen

- name: Give these hosts their turn
  ansible.builtin.include_tasks: own_turn.yml
  when: inventory_hostname in muster_chosen.turn.hosts
