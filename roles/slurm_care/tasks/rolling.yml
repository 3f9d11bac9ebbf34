---
- name: Check the inventory
  ansible.builtin.import_tasks: check.yml

- name: Work out which hosts are meant
  muster.hpc._slurm_care:
    step: rolling.plan
  run_once: true
  register: muster_rolling

- name: Leave out the others
  ansible.builtin.meta: end_host
  when: inventory_hostname not in muster_rolling.targets

- name: Look at each host
  muster.hpc._slurm_care:
    step: rolling.look
  register: muster_rolled

- name: Find what an earlier run has done
  muster.hpc._slurm_care:
    step: rolling.begin
  run_once: true
  delegate_to: "{{ muster_slurm.primary }}"
  register: muster_rolling

- name: Stop here in check mode
  ansible.builtin.meta: end_play
  when: ansible_check_mode

- name: Give each host its turn
  ansible.builtin.include_tasks: rounds.yml

- name: Hand the hosts that are done to whoever started the run
  ansible.builtin.set_stats:
    data:
      rolled_hosts: "{{ muster_rolling.targets | reject('in', muster_rolling.todo) | reject('in', muster_rolling.failures) | list }}"
  run_once: true

- name: Say what is left
  muster.hpc._slurm_care:
    step: rolling.report
  run_once: true
