---
# Ansible has no while loop. Ten turns at each level keep the recursion shallow.
- name: Take ten turns
  ansible.builtin.include_tasks: turn.yml
  loop: "{{ range(10) | list }}"
  loop_control:
    loop_var: muster_turn_number

- name: Take more turns
  ansible.builtin.include_tasks: more_turns.yml
  when: inventory_hostname in muster_chosen.turn.waiting
