---
# CONTROLLER_HOST=... CONTROLLER_OAUTH_TOKEN=... ansible-playbook playbooks/awx.yml -e awx_project_url=URL -e awx_image=IMAGE
# It alone needs the collection awx.awx.
- name: Set up Muster in AWX
  hosts: localhost
  gather_facts: false
  vars_files:
    - vars/awx.yml
  tasks:
    - name: Check the variables
      ansible.builtin.assert:
        that:
          - awx_project_url is defined
          - awx_image is defined
        fail_msg: Give the git URL of your copy of Muster as awx_project_url, and its execution environment as awx_image.
        quiet: true

    - name: Add the execution environment
      awx.awx.execution_environment:
        name: "{{ muster_awx.name }}"
        organization: "{{ muster_awx.organization }}"
        image: "{{ awx_image }}"

    - name: Add the project
      awx.awx.project:
        name: "{{ muster_awx.name }}"
        organization: "{{ muster_awx.organization }}"
        scm_type: git
        scm_url: "{{ awx_project_url }}"
        scm_branch: "{{ awx_project_branch | default(omit) }}"
        scm_update_on_launch: true
        credential: "{{ awx_project_credential | default(omit) }}"
        default_environment: "{{ muster_awx.name }}"

    - name: Add the credential types
      awx.awx.credential_type:
        name: "{{ item.key }}"
        kind: cloud
        inputs: "{{ item.value.inputs }}"
        injectors: "{{ item.value.injectors }}"
      loop: "{{ muster_credential_types | dict2items }}"
      loop_control:
        label: "{{ item.key }}"

    - name: Add the inventory
      awx.awx.inventory:
        name: "{{ muster_awx.name }}"
        organization: "{{ muster_awx.organization }}"

    - name: Add its sources
      awx.awx.inventory_source:
        name: "{{ item.name }}"
        organization: "{{ muster_awx.organization }}"
        inventory: "{{ muster_awx.name }}"
        source: scm
        source_project: "{{ muster_awx.name }}"
        source_path: "{{ item.path }}"
        credential: "{{ item.credential | default(omit) }}"
        execution_environment: "{{ muster_awx.name }}"
        overwrite: true
        overwrite_vars: true
        update_on_launch: true
      loop: "{{ muster_inventory_sources | selectattr('wanted') }}"
      loop_control:
        label: "{{ item.name }}"

    - name: Add the job templates
      awx.awx.job_template:
        name: "{{ muster_awx.name }} {{ item.key }}"
        description: "{{ item.value.description }}"
        organization: "{{ muster_awx.organization }}"
        project: "{{ muster_awx.name }}"
        inventory: "{{ muster_awx.name }}"
        playbook: "{{ item.value.playbook }}"
        job_type: "{{ item.value.job_type | default('run') }}"
        credentials: "{{ awx_credentials | default(omit) }}"
        extra_vars: "{{ muster_extra_vars | combine(awx_extra_vars | default({})) or omit }}"
        forks: 25
        diff_mode: true
        ask_limit_on_launch: true
        # A slice is an inventory without the controller.
        job_slice_count: 1
        survey_enabled: "{{ 'survey' in item.value }}"
        survey_spec: "{{ {'name': '', 'description': '', 'spec': item.value.survey} if 'survey' in item.value else omit }}"
      loop: "{{ muster_job_templates | dict2items }}"
      loop_control:
        label: "{{ item.key }}"

    - name: Add the workflow
      awx.awx.workflow_job_template:
        name: "{{ muster_awx.name }} change"
        description: Preview a change, approve it, apply it, and examine the cluster.
        organization: "{{ muster_awx.organization }}"

    # From the last to the first, since each names the one that follows.
    - name: Add its steps
      awx.awx.workflow_job_template_node:
        identifier: "{{ item.step }}"
        workflow_job_template: "{{ muster_awx.name }} change"
        organization: "{{ muster_awx.organization }}"
        unified_job_template: "{{ muster_awx.name ~ ' ' ~ item.template if 'template' in item else omit }}"
        approval_node: "{{ item.approval | default(omit) }}"
        success_nodes: "{{ item.then }}"
      loop:
        - {step: doctor, template: doctor, then: []}
        - {step: apply, template: site, then: [doctor]}
        - {step: approval, approval: {name: Apply what the check showed, timeout: 86400}, then: [apply]}
        - {step: check, template: check, then: [approval]}
      loop_control:
        label: "{{ item.step }}"

    - name: Look for drift every night
      awx.awx.schedule:
        name: "{{ muster_awx.name }} nightly drift check"
        organization: "{{ muster_awx.organization }}"
        unified_job_template: "{{ muster_awx.name }} doctor"
        rrule: "{{ awx_drift_rule | default('DTSTART:20260101T030000Z RRULE:FREQ=DAILY;INTERVAL=1') }}"
