---
- name: Run slurmdbd on its database
  muster.hpc._slurm_database:
    conf: "{{ slurm_dbd_conf | default({}, true) }}"
    password: "{{ slurm_database_password | default(omit, true) }}"
    owner: "{{ muster_slurm.slurm_user }}"
    keeps_case: "{{ muster_slurm.accounts.keeps_case | default(false) }}"
    prefix: "{{ slurm_prefix | default(omit, true) }}"
    conf_dir: "{{ slurm_conf_dir | default(omit, true) }}"
  when: "'slurm_database' in group_names"

- name: Run slurmctld on the wanted configuration
  muster.hpc._slurm_controller:
    step: configure
  run_once: true
  delegate_to: "{{ muster_slurm.primary }}"
  register: muster_controller

- name: Run the other daemons on that configuration
  ansible.builtin.include_tasks: daemons.yml
  when: muster_controller.changed or muster_controller.failed_hosts | length > 0 or muster_host.daemons_due

- name: Join the nodes
  muster.hpc._slurm_controller:
    step: join
  run_once: true
  delegate_to: "{{ muster_slurm.primary }}"
  register: muster_joined

- name: Apply the accounts
  muster.hpc._slurm_controller:
    step: accounts
  run_once: true
  delegate_to: "{{ muster_slurm.primary }}"
  when: muster_slurm.accounts | length > 0

- name: Fail the nodes that did not join
  ansible.builtin.fail:
    msg: "{{ muster_joined.failed_hosts[inventory_hostname] }}"
  when: inventory_hostname in muster_joined.failed_hosts
