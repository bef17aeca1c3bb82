# A Prometheus rule file for a scrape job named berth. The chart puts its release's labels in place of that job's.
# docs/operating.md says what to do about each alert.
groups:
  - name: berth.recording
    rules:
      # Names that tutorials' queries use, although kube-scheduler does not export them.
      - record: scheduler_scheduling_duration_seconds_bucket
        expr: scheduler_scheduling_attempt_duration_seconds_bucket{job="berth"}
      - record: scheduler_pod_scheduling_attempts_total
        expr: scheduler_schedule_attempts_total{job="berth"}

  - name: berth.alerts
    rules:
      - alert: BerthDown
        expr: (sum by (job) (up{job="berth"}) or absent(up{job="berth"}) - 1) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Berth can be scraped.

      - alert: BerthNoLeader
        expr: sum by (job) (leader_election_master_status{job="berth"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease, so no Pod is scheduled.

      - alert: BerthMissingRights
        expr: max by (job) (berth_missing_rights{job="berth"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The API server refuses requests that Berth needs. /readyz?verbose names them.

      - alert: BerthReloadFailed
        expr: min by (job, instance) (berth_config_last_reload_successful{job="berth"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A replica runs on its old configuration, and may not start again with the new one.

      - alert: BerthWatchLagging
        expr: max by (job, instance, resource) (berth_watch_lag_seconds{job="berth"}) > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The watch of {{ $labels.resource }} has not been current for {{ $value | humanizeDuration }}.

      - alert: BerthBindingUnconfirmed
        expr: max by (job) (berth_oldest_assumed_pod_age_seconds{job="berth"}) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A Pod has held room on a node for {{ $value | humanizeDuration }} without being bound.

      - alert: BerthCacheDrift
        expr: sum by (job, instance) (increase(berth_cache_repairs_total{job="berth"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The self-check found and repaired a difference in the cache.

      - alert: BerthNodesOvercommitted
        expr: max by (job) (berth_overcommitted_nodes{job="berth"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The Pods of {{ $value }} node(s) request more than the node has.

      - alert: BerthSchedulingErrors
        expr: >-
          sum by (job, profile) (rate(scheduler_schedule_attempts_total{job="berth", result="error"}[5m]))
          / sum by (job, profile) (rate(scheduler_schedule_attempts_total{job="berth"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the attempts of profile {{ $labels.profile }} end in an error."

      - alert: BerthDecisionsSlow
        expr: >-
          histogram_quantile(0.99,
          sum by (job, le) (rate(scheduler_scheduling_algorithm_duration_seconds_bucket{job="berth"}[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than one decision in a hundred takes over a second.

      - alert: BerthQueueBacklog
        expr: >-
          max by (job) (scheduler_pending_pods{job="berth", queue="active"}
          * on (job, instance) leader_election_master_status{job="berth"}) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Pods are waiting for their turn."

      - alert: BerthPodsUnschedulable
        expr: max by (job) (scheduler_pending_pods{job="berth", queue="unschedulable"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} Pod(s) fit on no node."

      - alert: BerthAuditRecordsLost
        expr: sum by (job, instance) (increase(berth_audit_records_total{job="berth", result="lost"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Decisions are missing from the audit log.

  # The Prometheus Operator gives `namespace` to the target, and a team's then arrives as `exported_namespace`.
  - name: berth.sharing
    rules:
      - alert: BerthJobWaitingLong
        expr: >-
          max by (job, namespace) (label_replace(
          berth_longest_wait_seconds{job="berth"} and on (job, instance) leader_election_master_status{job="berth"} == 1,
          "namespace", "$1", "exported_namespace", "(.+)")) > 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A job in {{ $labels.namespace }} has waited for {{ $value | humanizeDuration }}.

      # A team that has had more than its share is meant to get less for a while.
      - alert: BerthTeamBelowShare
        expr: >-
          max by (job, namespace) (label_replace(
          (1 - berth_team_share{job="berth", type="used"} / ignoring (type) berth_team_share{job="berth", type="deserved"})
          and berth_longest_wait_seconds{job="berth"} > 0
          and on (job, instance) leader_election_master_status{job="berth"} == 1
          unless ignoring (type)
          berth_team_share{job="berth", type="past"} > ignoring (type) berth_team_share{job="berth", type="deserved"},
          "namespace", "$1", "exported_namespace", "(.+)")) > 0.5
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: The team {{ $labels.namespace }} has work waiting, and lacks {{ $value | humanizePercentage }} of its share.

      - alert: BerthReservedGPUsIdle
        expr: >-
          max by (job, resource) (
          berth_reserved_idle{job="berth", resource=~".*gpu.*"} / berth_allocatable{job="berth"}
          and on (job, instance) leader_election_master_status{job="berth"} == 1) > 0.2
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of all {{ $labels.resource }} is idle and kept for waiting jobs."
