---
# ansible-playbook -i hosts playbooks/rotate_keys.yml [-e rotate=jwt]
- name: Give a Slurm cluster new keys
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Give a Slurm cluster new keys
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: rotate_keys
