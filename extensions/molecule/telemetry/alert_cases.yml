---
# For `promtool test rules`. Each fault has a healthy series beside it, which must raise nothing.
rule_files: [/etc/muster/prometheus/alerts.yml]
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
    promql_expr_test:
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
