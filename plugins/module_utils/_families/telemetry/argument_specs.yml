---
argument_specs:
  main:
    short_description: Collect a cluster's metrics and job history
    description:
      - The one host in the group C(telemetry) gets Prometheus and Slurm's collector, the heads of PBS and Grid Engine
        get theirs, and every host of a scheduler gets node exporter. No variable is required.
      - Variables are read from the telemetry host, except where they say otherwise.
    options:
      telemetry_interval:
        description: Seconds between two polls of the scheduler.
        type: int
        default: 60
      telemetry_retention_days:
        description: How long the history and Prometheus keep their data.
        type: int
        default: 90
      telemetry_database_url:
        description: C(postgresql://user:password@host/database), from Vault. By default the history is in SQLite.
        type: str
        no_log: true
      telemetry_spool_megabytes:
        description: How much may wait on disk while the database is down.
        type: int
        default: 512
      telemetry_port:
        description: The port of Slurm's collector. That of PBS is one higher, and that of Grid Engine two.
        type: int
        default: 9341
      telemetry_collector_address:
        description: Where collectors listen. By default on loopback beside Muster's Prometheus, and else everywhere.
        type: str
      telemetry_uid:
        description: The uid and gid of the user C(muster-telemetry), which must be the same on every host.
        type: int
        default: 64031
      telemetry_token_lifespan:
        description: Seconds for which a token for slurmrestd lasts. It is renewed after two thirds of that. Slurm's limit for users holds.
        type: int
        default: 1800
      telemetry_ssh_port:
        description: The controller's SSH port, for a telemetry host that is in no Slurm group.
        type: int
        default: 22
      telemetry_rest_url:
        description: The address of slurmrestd or its proxy. By default the hosts of C(slurm_rest), or else the controller.
        type: str
      telemetry_ca_path:
        description: A file on the telemetry host with the certificates to trust for O(telemetry_rest_url). By default the system's.
        type: str
      telemetry_validate_certs:
        description: Whether to verify the certificate of O(telemetry_rest_url).
        type: bool
        default: true
      telemetry_prometheus:
        description: Whether to run Prometheus. Without it, its targets, its rules and a scrape configuration are written.
        type: bool
        default: true
      telemetry_prometheus_listen:
        description: The address and port of Prometheus, which speaks HTTPS and asks for telemetry's password.
        type: str
        default: 127.0.0.1:9090
      telemetry_alerts_to:
        description:
          - Who is told of alerts. Mail addresses with commas between, or a webhook's URL, from Vault.
          - Mail goes through C(slurm_mail_server), or else to port 25 of the telemetry host.
        type: str
        no_log: true
      telemetry_alert_delay:
        description: Seconds for which a node is down or drained before that is an alert.
        type: int
        default: 300
      telemetry_alertmanagers:
        description: Each Alertmanager of the site's own that gets the alerts, as C(host:port).
        type: list
        elements: str
        default: []
      telemetry_node_exporter:
        description: Each host's own. Whether to run node exporter there, and to scrape it.
        type: bool
        default: true
      telemetry_packages:
        description: Each host's own. The site's package names, for each part that differs from the distribution's.
        type: dict
        default: {}
        options:
          exporter: {description: Node exporter., type: list, elements: str}
          collector: {description: Python's C(requests) and C(prometheus_client) and an SSH client., type: list, elements: str}
          postgresql: {description: Version 3 of psycopg., type: list, elements: str}
          prometheus: {description: Prometheus., type: list, elements: str}
          alertmanager: {description: Alertmanager., type: list, elements: str}
          monitor: {description: Python's C(bcrypt)., type: list, elements: str}
