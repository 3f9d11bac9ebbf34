---
- name: Take the job's steps
  block:
    - name: Check the inventory
      muster.hpc._run:
        part: describe
        families: "{{ muster_families | default([]) }}"
      run_once: true
      register: muster_described

    - name: Look at the heads
      muster.hpc._run:
        part: ask_head
        at: "{{ muster_step.at }}"
      run_once: true
      delegate_to: "{{ muster_step.host or inventory_hostname }}"
      loop: "{{ muster_described.heads }}"
      loop_control: &labelled
        loop_var: muster_step
        label: "{{ muster_step.title }}"

    - name: Look at each host
      muster.hpc._run:
        part: probe

    - name: Plan the run
      muster.hpc._run:
        part: plan
        at: "{{ muster_step.at }}"
      run_once: true
      delegate_to: "{{ muster_step.host or inventory_hostname }}"
      loop: "{{ muster_described.plan }}"
      loop_control: *labelled
      register: muster_planned

    - name: Work on the heads
      muster.hpc._run:
        part: shared
        at: "{{ muster_step.at }}"
      run_once: true
      delegate_to: "{{ muster_step.host or inventory_hostname }}"
      loop: "{{ muster_planned.results[-1].shared }}"
      loop_control: *labelled
      register: muster_shared

    - name: Stop at a fault
      muster.hpc._run:
        part: stop
      run_once: true

    # The next task costs time for every host, even with no step. Ending the play would hide a host's failure.
    - name: End a run that has nothing to do
      when:
        - muster_owns_play | default(false)
        - muster_shared.results[-1].left | length == 0
        - ansible_play_hosts | length == ansible_play_hosts_all | length
      block:
        - name: Hand the results to whoever started the run
          muster.hpc._run:
            part: finish
          run_once: true

        - name: End the play
          ansible.builtin.meta: end_play

    - name: Take the steps that are left
      ansible.builtin.include_tasks: "{{ muster_steps_file }}"
      loop: "{{ muster_shared.results[-1].left }}"
      loop_control:
        loop_var: muster_steps_file
        label: the steps

  always:
    - name: Hand the results to whoever started the run
      muster.hpc._run:
        part: finish
      run_once: true
