---
- name: Sort the named hosts by scheduler
  muster.hpc._node_state:
    state: "{{ node_state_wanted }}"
  run_once: true
  register: muster_targets

- name: Start the agents of HPC Pack nodes that were removed
  muster.hpc._hpcpack_agent:
  ignore_unreachable: true
  when: inventory_hostname in muster_targets.agents

- name: Ask each scheduler
  ansible.builtin.include_tasks: call.yml
  run_once: true
  loop: "{{ muster_targets.calls }}"
  loop_control:
    label: "{{ item.scheduler }}: {{ item.options.state }}"

- name: Hand the nodes' states to whoever started the run
  ansible.builtin.set_stats:
    data:
      node_states: "{{ muster_outcome.node_states }}"
  run_once: true

- name: Fail if some node did not get there
  ansible.builtin.fail:
    msg: "{{ muster_outcome.faults | join(' ') }}"
  run_once: true
  when: muster_outcome.faults | length > 0
