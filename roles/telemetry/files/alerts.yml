---
# Written by muster.hpc. An edit here is undone by the next run.
groups:
  - name: muster
    rules:
      - alert: MusterNodeDown
        expr: muster_node_state{state="down"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} is down. `muster history trouble {{ $labels.node }}` names the jobs that it had."

      - alert: MusterNodeDrained
        expr: max by (cluster, node) (muster_node_state{state=~"draining|drained"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} takes no new job. muster_node_unavailable_info has the reason."

      - alert: MusterControllerUnreachable
        expr: muster_controller_up == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The scheduler on {{ $labels.host }} does not answer."

      - alert: MusterDataStale
        expr: muster_collector_data_age_seconds > 3 * muster_collector_interval_seconds
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The figures of {{ $labels.cluster }} are old. The collector's journal says why."

      - alert: MusterCollectorDown
        expr: up{job="muster"} == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The collector of {{ $labels.cluster }} does not answer."

      - alert: MusterHistoryFailing
        expr: muster_collector_up{part!="scheduler"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The collector of {{ $labels.cluster }} cannot use its part {{ $labels.part }}. Its journal says why."

      - alert: MusterCertificateEnding
        expr: muster_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} ends within 30 days. The playbook doctor says why."

      - alert: MusterAccountingBacklog
        expr: muster_scheduler_accounting_queue_length > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} records wait for slurmdbd. slurmctld drops them past MaxDBDMsgs."

      - alert: MusterIdleNodesBesideLongQueue
        expr: >-
          muster_partition_nodes{state="idle"} > 0
          and on (cluster, partition) muster_partition_longest_wait_seconds > 3600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.partition }} has idle nodes, and jobs wait for it. muster_partition_pending_jobs says why."
