---
- name: Go on only if every machine can
  muster.hpc._machines_agree:
  run_once: true

# One stage after the other on all hosts, so that /home is served before it is mounted.
- name: Open ports, install packages, and run the services
  ansible.builtin.include_tasks: stage.yml
  loop: [install, daemons]
  loop_control:
    loop_var: muster_stage

- name: Log in again, since the home of Ansible's own user may have moved
  ansible.builtin.meta: reset_connection

- name: Mount /home, and make the users
  ansible.builtin.include_tasks: stage.yml
  loop: [mounts, people]
  loop_control:
    loop_var: muster_stage
