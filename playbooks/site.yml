---
- name: Build the cluster
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Check the inventory
      ansible.builtin.import_tasks: tasks/check.yml

    - name: Check the hosts' names
      ansible.builtin.import_role:
        name: muster.hpc.hostname
        tasks_from: check
        rolespec_validate: false

    - name: Look at Slurm now, so that a host's first probe can do for Slurm's too
      ansible.builtin.import_role:
        name: muster.hpc.slurm_install
        tasks_from: look_ahead
        rolespec_validate: false

    - name: Refuse a run that is not for this cluster, before its first change
      ansible.builtin.import_role:
        name: muster.hpc.cluster_base
        tasks_from: gate
        rolespec_validate: false

    - name: Name the hosts
      ansible.builtin.import_role:
        name: muster.hpc.hostname
        tasks_from: build
        rolespec_validate: false

    - name: Prepare the machines
      ansible.builtin.import_role:
        name: muster.hpc.cluster_base
        tasks_from: build
        rolespec_validate: false

    - name: Install the autoscaler, whose hooks Slurm's configuration names
      ansible.builtin.import_role:
        name: muster.hpc.autoscale
        tasks_from: build
        rolespec_validate: false

    - name: Build Slurm
      ansible.builtin.import_role:
        name: muster.hpc.slurm_install
        tasks_from: build
        rolespec_validate: false

    # One skipped include costs each host less than a skipped task for each of these.
    - name: Build the other schedulers
      ansible.builtin.include_tasks: tasks/other_schedulers.yml
      when: muster_hpcpack.hosts | length > 0 or muster_pbs.present or muster_gridengine.present

    - name: Install the apps
      ansible.builtin.import_role:
        name: muster.hpc.apps
        tasks_from: build
        rolespec_validate: false

    - name: Build telemetry
      ansible.builtin.import_role:
        name: muster.hpc.telemetry
        tasks_from: build
        rolespec_validate: false

    - name: Hand the hosts that failed to whoever started the run
      ansible.builtin.set_stats:
        data:
          failed_hosts: "{{ ansible_play_hosts_all | difference(ansible_play_hosts) }}"
      run_once: true
