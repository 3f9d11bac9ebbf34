---
# ansible-playbook -i hosts playbooks/doctor.yml
- name: Say what is wrong with the cluster
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Check the inventory
      ansible.builtin.import_tasks: tasks/check.yml

    - name: Examine Slurm
      ansible.builtin.include_role:
        name: muster.hpc.slurm_care
        tasks_from: doctor
        rolespec_validate: false
      when: inventory_hostname in muster_slurm.hosts

    - name: Examine everything else on each host
      muster.hpc._doctor:
        step: examine
      register: muster_findings

    - name: Gather the findings
      muster.hpc._doctor:
        step: report
      run_once: true
      register: muster_all

    - name: Hand the findings to whoever started the run
      ansible.builtin.set_stats:
        data:
          findings: "{{ muster_all.findings }}"
      run_once: true

    - name: Report the findings
      ansible.builtin.debug:
        msg: "{{ muster_all.findings or 'Nothing is wrong.' }}"
      run_once: true
      failed_when: muster_all.findings | length > 0
