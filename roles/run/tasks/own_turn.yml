---
- name: Run the admin's tasks
  ansible.builtin.include_tasks: "{{ muster_chosen.turn.task_file }}"
  when: muster_chosen.turn.task_file | length > 0

- name: Reboot
  ansible.builtin.reboot:
    reboot_timeout: 1800
    # The kernel's boot id does not change in a container.
    boot_time_command: systemctl show --property=UserspaceTimestamp
  when: muster_chosen.turn.reboot

- name: Check the host after its turn
  muster.hpc._run:
    part: each_host
    at: "{{ muster_step.at }}"
