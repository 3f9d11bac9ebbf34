---
- name: Take the first turn
  ansible.builtin.import_tasks: turn.yml

- name: Take the other turns
  ansible.builtin.include_tasks: more_turns.yml
  when: inventory_hostname in muster_chosen.turn.waiting
