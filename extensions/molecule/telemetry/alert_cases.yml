---
# For `promtool test rules`. Each fault has a healthy series beside it, which must raise nothing.
rule_files: [/tmp/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'muster_node_state{node="broken",state="down"}', values: 1x60}
      - {series: 'muster_node_state{node="rebooted",state="down"}', values: 1x2 stale}
      - {series: 'muster_node_state{node="held",state="draining"}', values: 1x19 stale}
      - {series: 'muster_node_state{node="held",state="drained"}', values: _x20 1x40}
      - {series: 'muster_node_state{node="well",state="idle"}', values: 1x60}
      - {series: 'muster_controller_up{host="dead"}', values: 0x60}
      - {series: 'muster_controller_up{host="well"}', values: 1x60}
      - {series: 'muster_collector_data_age_seconds{cluster="stale"}', values: 0+60x60}
      - {series: 'muster_collector_data_age_seconds{cluster="well"}', values: 59x60}
      - {series: 'muster_collector_interval_seconds{cluster="stale"}', values: 60x60}
      - {series: 'muster_collector_interval_seconds{cluster="well"}', values: 60x60}
      - {series: 'up{job="muster",cluster="dead"}', values: 0x60}
      - {series: 'up{job="muster",cluster="well"}', values: 1x60}
      - {series: 'muster_certificate_expiry_timestamp_seconds{node="ending"}', values: 2500000x60}
      - {series: 'muster_certificate_expiry_timestamp_seconds{node="renewed"}', values: 15000000x60}
      - {series: 'muster_collector_up{part="database"}', values: 0x60}
      - {series: 'muster_collector_up{part="spool"}', values: 1x60}
      - {series: 'muster_scheduler_accounting_queue_length{cluster="stuck"}', values: 0+20x60}
      - {series: 'muster_scheduler_accounting_queue_length{cluster="well"}', values: 3x60}
      - {series: 'muster_partition_nodes{partition="blocked",state="idle"}', values: 4x60}
      - {series: 'muster_partition_nodes{partition="full",state="idle"}', values: 0x60}
      - {series: 'muster_partition_nodes{partition="quiet",state="idle"}', values: 4x60}
      - {series: 'muster_partition_longest_wait_seconds{partition="blocked"}', values: 7200x60}
      - {series: 'muster_partition_longest_wait_seconds{partition="full"}', values: 7200x60}
      - {series: 'muster_partition_longest_wait_seconds{partition="quiet"}', values: 0x60}
      - {series: 'muster_node_state{node="serviced",state="down"}', values: 1x60}
      - {series: 'muster_node_attended{node="serviced",by="maintenance"}', values: 1x60}
      - {series: 'muster_node_state{node="asked",state="drained"}', values: 1x60}
      - {series: 'muster_node_attended{node="asked",by="admin"}', values: 1x60}
      - {series: 'muster_controller_up{cluster="serviced"}', values: 0x60}
      - {series: 'muster_window_start_timestamp_seconds{cluster="serviced",nodes="all"}', values: 0x60}
      - {series: 'muster_window_end_timestamp_seconds{cluster="serviced",nodes="all"}', values: 9000x60}
      - {series: 'muster_window_end_timestamp_seconds{window="late"}', values: 60x60}
      - {series: 'muster_window_end_timestamp_seconds{cluster="deleted"}', values: 600x60}
      - {series: 'muster_backup_overdue_timestamp_seconds{node="stale"}', values: 60x60}
      - {series: 'muster_backup_overdue_timestamp_seconds{node="well"}', values: 90000x60}
      - {series: 'muster_backup_failing{node="bad"}', values: 1x60}
      - {series: 'muster_backup_failing{node="well"}', values: 0x60}
      - {series: 'muster_gpus_answer{node="lost"}', values: 0x60}
      - {series: 'muster_gpus_answer{node="well"}', values: 1x60}
      - {series: 'muster_gpu_uncorrected_errors{uuid="worn"}', values: 2x60}
      - {series: 'muster_gpu_uncorrected_errors{uuid="well"}', values: 0x60}
      - {series: 'muster_gpu_temperature_celsius{uuid="hot"}', values: 88x60}
      - {series: 'muster_gpu_temperature_celsius{uuid="well"}', values: 70x60}
      - {series: 'muster_gpu_slowdown_celsius{uuid="hot"}', values: 89x60}
      - {series: 'muster_gpu_slowdown_celsius{uuid="well"}', values: 89x60}
      - {series: 'muster_gpu_job{uuid="idle"}', values: 1x130}
      - {series: 'muster_gpu_job{uuid="well"}', values: 1x130}
      - {series: 'muster_gpu_utilization_ratio{uuid="idle"}', values: 0x130}
      - {series: 'muster_gpu_utilization_ratio{uuid="free"}', values: 0x130}
      - {series: 'muster_gpu_utilization_ratio{uuid="well"}', values: 0.9x130}
    promql_expr_test:
      - expr: count by (alertname, uuid) (ALERTS{alertstate="firing"})
        eval_time: 125m
        exp_samples:
          - {labels: '{alertname="MusterGpuIdle",uuid="idle"}', value: 1}
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: count without (alertstate, severity, state, job) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="MusterNodeDown",node="broken"}', value: 1}
          - {labels: '{alertname="MusterNodeDrained",node="held"}', value: 1}
          - {labels: '{alertname="MusterControllerUnreachable",host="dead"}', value: 1}
          - {labels: '{alertname="MusterDataStale",cluster="stale"}', value: 1}
          - {labels: '{alertname="MusterCollectorDown",cluster="dead"}', value: 1}
          - {labels: '{alertname="MusterHistoryFailing",part="database"}', value: 1}
          - {labels: '{alertname="MusterCertificateEnding",node="ending"}', value: 1}
          - {labels: '{alertname="MusterAccountingBacklog",cluster="stuck"}', value: 1}
          - {labels: '{alertname="MusterIdleNodesBesideLongQueue",partition="blocked"}', value: 1}
          - {labels: '{alertname="MusterWindowOverrun",window="late"}', value: 1}
          - {labels: '{alertname="MusterBackupStale",node="stale"}', value: 1}
          - {labels: '{alertname="MusterBackupFailing",node="bad"}', value: 1}
          - {labels: '{alertname="MusterGpuErrors",node="lost"}', value: 1}
          - {labels: '{alertname="MusterGpuErrors",uuid="worn"}', value: 1}
          - {labels: '{alertname="MusterGpuHot",uuid="hot"}', value: 1}
