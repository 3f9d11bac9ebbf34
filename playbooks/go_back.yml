---
# ansible-playbook -i hosts playbooks/go_back.yml [-e end_newer_jobs=true]
- name: Go back to the Slurm from before an upgrade
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Go back to the Slurm from before an upgrade
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: go_back
