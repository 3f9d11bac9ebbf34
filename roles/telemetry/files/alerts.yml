---
# Written by muster.hpc. An edit here is undone by the next run.
groups:
  - name: muster
    rules:
      - record: muster:all_in_maintenance
        expr: >-
          count by (cluster) (muster_window_start_timestamp_seconds{nodes="all"} <= time()
          and muster_window_end_timestamp_seconds > time())
      - alert: MusterNodeDown
        expr: muster_node_state{state="down"} == 1 unless on (cluster, node) muster_node_attended
        for: 5m  # telemetry_alert_delay
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} is down."
          action: Check the power, the network and the scheduler's daemon there. `muster history trouble` names the jobs that it had.
      - alert: MusterNodeDrained
        expr: >-
          max by (cluster, node) (muster_node_state{state=~"draining|drained"}) == 1
          unless on (cluster, node) muster_node_attended
        for: 5m  # telemetry_alert_delay
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.node }} takes no new job:
            {{ range printf "muster_node_unavailable_info{node=%q}" $labels.node | query }}{{ .Labels.reason }}{{ end }}
          action: Mend what the reason names. If the node then stays shut, run the playbook resume.
      - alert: MusterControllerUnreachable
        expr: muster_controller_up == 0 unless on (cluster) muster:all_in_maintenance
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The scheduler on {{ $labels.host }} does not answer."
          action: Running jobs go on. Run the playbook doctor, and then site.yml.
      - alert: MusterDataStale
        expr: >-
          muster_collector_data_age_seconds > 3 * muster_collector_interval_seconds
          unless on (cluster) muster:all_in_maintenance
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The figures of {{ $labels.cluster }} are old."
          action: Read the journal of the service muster-collect-SCHEDULER.
      - alert: MusterCollectorDown
        expr: up{job="muster"} == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The collector of {{ $labels.cluster }} does not answer."
          action: Run site.yml, which starts it.
      - alert: MusterHistoryFailing
        expr: muster_collector_up{part!="scheduler"} == 0 unless on (cluster) muster:all_in_maintenance
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The collector of {{ $labels.cluster }} cannot use its part {{ $labels.part }}."
          action: Read the journal of the service muster-collect-SCHEDULER.
      - alert: MusterCertificateEnding
        expr: muster_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} ends within 30 days."
          action: Run the playbook doctor, which says why it was not renewed.
      - alert: MusterAccountingBacklog
        expr: muster_scheduler_accounting_queue_length > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} records wait for slurmdbd. slurmctld drops them past MaxDBDMsgs."
          action: Check slurmdbd, MariaDB and their disk.
      - alert: MusterIdleNodesBesideLongQueue
        expr: >-
          muster_partition_nodes{state="idle"} > 0
          and on (cluster, partition) muster_partition_longest_wait_seconds > 3600
          unless on (cluster) muster_window_end_timestamp_seconds > time()
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.partition }} has idle nodes, and jobs wait for it."
          action: Run `muster why JOB` for the oldest of them.
      - alert: MusterWindowOverrun
        expr: muster_window_end_timestamp_seconds < time() and on (cluster) muster_node_attended{by="maintenance"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The window {{ $labels.window }} is past its end, and its nodes stay shut."
          action: Run the playbook maintenance with step=close, or announce a longer duration.
      - alert: MusterBackupStale
        expr: muster_backup_overdue_timestamp_seconds < time()
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has no recent backup of the {{ $labels.part }}."
          action: Run `muster backup now` there, which says why.
      - alert: MusterBackupFailing
        expr: muster_backup_failing == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The last backup on {{ $labels.node }} was not made, not proven or not copied."
          action: Run the playbook doctor, which says why.
      - alert: MusterGpuErrors
        expr: muster_gpu_uncorrected_errors > 0 or muster_gpus_answer == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            On {{ $labels.node }}, {{ with $labels.uuid }}{{ . }} has memory errors that were not corrected{{ else }}a GPU
            or its driver gives no answer{{ end }}.
          action: Drain the node, read `nvidia-smi -q` there, and reboot it when it is empty.
      - alert: MusterGpuHot
        expr: muster_gpu_temperature_celsius >= muster_gpu_slowdown_celsius - 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.uuid }} on {{ $labels.node }} is at {{ $value }} °C, near where it slows itself down."
          action: Check the node's fans and the room's cooling.
      - alert: MusterGpuIdle
        expr: muster_gpu_job and on (uuid) muster_gpu_utilization_ratio == 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_id }} of {{ $labels.user }} has left a GPU of {{ $labels.node }} idle for two hours."
          action: Ask its owner whether it needs that GPU. `muster job ID` shows them its use.
