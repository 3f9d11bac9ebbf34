---
muster_awx:
  name: "{{ awx_name | default('Muster') }}"
  organization: "{{ awx_organization | default('Default') }}"

muster_inventory_sources:
  - name: Hosts in the project
    path: "{{ awx_inventory_path | default('') }}"
    wanted: "{{ awx_inventory_path is defined }}"
  - name: CycleCloud
    path: "{{ awx_cyclecloud_path | default('inventories/examples/cyclecloud/cluster.cyclecloud.yml') }}"
    credential: "{{ awx_cyclecloud_credential | default('') }}"
    wanted: "{{ awx_cyclecloud_credential is defined }}"

# AWX gives a job a script in another folder as its inventory, and always has the project in /runner/project.
muster_extra_vars: "{{ {'inventory_dir': ('/runner/project/' ~ muster_source_folder) | normpath} if muster_source else {} }}"
muster_source: "{{ muster_inventory_sources | selectattr('wanted') | map(attribute='path') | first | default('') }}"
muster_source_folder: "{{ muster_source if (playbook_dir ~ '/../' ~ muster_source) is directory else muster_source | dirname }}"

# The templates in an injector are AWX's, and not ours to fill in.
muster_credential_types:
  Azure CycleCloud:
    inputs:
      required: [url, username, password, cluster]
      fields:
        - {id: url, type: string, label: URL}
        - {id: username, type: string, label: User name}
        - {id: password, type: string, label: Password, secret: true}
        - {id: cluster, type: string, label: Cluster}
        - {id: authority, type: string, label: Certificate or its authority, multiline: true}
    injectors:
      file:
        template: !unsafe "{{ authority }}"
      env:
        CYCLECLOUD_URL: !unsafe "{{ url }}"
        CYCLECLOUD_USERNAME: !unsafe "{{ username }}"
        CYCLECLOUD_PASSWORD: !unsafe "{{ password }}"
        CYCLECLOUD_CLUSTER: !unsafe "{{ cluster }}"
        CYCLECLOUD_CA_PATH: !unsafe "{{ tower.filename if authority else '' }}"
  Microsoft HPC Pack:
    inputs:
      required: [heads, key, certificate]
      fields:
        - {id: heads, type: string, label: "Head nodes, with commas"}
        - {id: key, type: string, label: Authentication key, secret: true}
        - {id: certificate, type: string, label: PFX file in base64, secret: true, multiline: true}
        - {id: password, type: string, label: Its password, secret: true}
    injectors:
      env:
        HPCPACK_HEADS: !unsafe "{{ heads }}"
        HPCPACK_AUTHENTICATION_KEY: !unsafe "{{ key }}"
        HPCPACK_CERTIFICATE: !unsafe "{{ certificate }}"
        HPCPACK_CERTIFICATE_PASSWORD: !unsafe "{{ password }}"

muster_job_templates:
  site:
    description: Build the cluster, or bring it back to the inventory.
    playbook: playbooks/site.yml
  check:
    description: Show what site would change.
    playbook: playbooks/site.yml
    job_type: check
  drain:
    description: Stop giving jobs to nodes.
    playbook: playbooks/drain.yml
    survey:
      - &nodes {variable: nodes, question_name: "Nodes, as a host list or a group", type: text, required: true}
      - {variable: reason, question_name: Reason, type: text, required: false}
      - <<: &switch {type: multiplechoice, choices: ["false", "true"], default: "false", required: true}
        variable: wait
        question_name: Wait until they are empty
      - &wait_timeout {variable: wait_timeout, question_name: Seconds to wait, type: integer, required: false, min: 0, max: 31536000}
  resume:
    description: Let nodes take jobs again.
    playbook: playbooks/resume.yml
    survey:
      - *nodes
      - {<<: *switch, variable: override_drain, question_name: Lift other people's drains too}
  remove:
    description: Drain nodes, and take them out once they are empty.
    playbook: playbooks/remove.yml
    survey:
      - *nodes
      - *wait_timeout
      - {<<: *switch, variable: force, question_name: Kill their jobs}
      - {<<: *switch, variable: slurm_allow_stranding, question_name: Leave queued Slurm jobs unable to start}
  rolling:
    description: Run tasks on hosts or reboot them, each when it is empty.
    playbook: playbooks/rolling.yml
    survey:
      - *nodes
      - {variable: task_file, question_name: "File of tasks, from the project's top", type: text, required: false}
      - {<<: *switch, variable: reboot, question_name: Reboot}
      - {variable: max_out, question_name: Number or percentage of nodes out at once, type: text, required: false}
  upgrade:
    description: Move Slurm to another version, under running jobs.
    playbook: playbooks/upgrade.yml
    survey:
      - {variable: upgrade_to, question_name: Release or version, type: text, required: true}
      - {<<: *switch, variable: reinstall, question_name: Install the same version again}
  go back:
    description: Return to the Slurm from before the last upgrade.
    playbook: playbooks/go_back.yml
    survey:
      - {<<: *switch, variable: end_newer_jobs, question_name: End the jobs that the older Slurm cannot take over}
  accept upgrade:
    description: Keep the new Slurm, and close the way back.
    playbook: playbooks/accept_upgrade.yml
  backup:
    description: Save each scheduler's queue and configuration on the cluster.
    playbook: playbooks/backup.yml
  doctor:
    description: Say what is wrong, and fail if anything is.
    playbook: playbooks/doctor.yml
  verify:
    description: Run a job on every node as an ordinary user, and fail if a node is bad.
    playbook: playbooks/verify.yml
    survey:
      - {variable: user, question_name: User, type: text, required: false}
      - {variable: nodes, question_name: "Nodes, if not all", type: text, required: false}
      - {variable: reservation, question_name: Reservation, type: text, required: false}
  maintenance:
    description: Announce, list, cancel or close a maintenance window.
    playbook: playbooks/maintenance.yml
    survey:
      - {variable: step, question_name: Step, type: multiplechoice, choices: [list, announce, cancel, close], default: list, required: true}
      - {variable: start, question_name: "Start, as now or 2030-01-31T08:00", type: text, required: false}
      - {variable: duration, question_name: "Duration, as 8h", type: text, required: false}
      - {variable: nodes, question_name: "Nodes, if not all", type: text, required: false}
      - {variable: message, question_name: What users are told, type: text, required: false}
      - {variable: accept_waiting, question_name: Accept that jobs wait, type: multiplechoice, choices: ["false", "true"], default: "false", required: true}
  app session:
    description: Start or stop a session as the user who launches this.
    playbook: playbooks/app.yml
    survey:
      - {variable: app_state, question_name: Session, type: multiplechoice, choices: [started, stopped], default: started, required: true}
      - {variable: app_name, question_name: Its name, type: text, required: false}
      - {variable: app_id, question_name: App, type: text, default: jupyterlab, required: true}
      - {variable: app_partition, question_name: Partition, type: text, required: false}
      - {variable: app_cores, question_name: CPUs, type: integer, required: false, min: 1, max: 4096}
      - {variable: app_memory, question_name: "Memory, as in 8G", type: text, required: false}
      - {variable: app_gpus, question_name: GPUs, type: text, required: false}
      - {variable: app_time, question_name: "Time limit, as in 4:00:00", type: text, required: false}
