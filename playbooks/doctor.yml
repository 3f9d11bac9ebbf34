---
# ansible-playbook -i hosts playbooks/doctor.yml
- name: Say what is wrong with the cluster
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Say what is wrong with the cluster
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: doctor
        muster_owns_play: true
