# Run by `promtool test rules`. Each alert is tried just before and just after it should fire, beside a healthy twin.
rule_files: [../../charts/berth/files/rules.yaml]
evaluation_interval: 1m
tests:
  - name: down only when every replica is, and whatever other jobs do
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 0x30}
      - {series: 'up{job="berth", instance="b"}', values: 1x9 0x20}
      - {series: 'up{job="other", instance="c"}', values: 1x30}
    alert_rule_test:
      - {alertname: BerthDown, eval_time: 14m}
      - alertname: BerthDown
        eval_time: 15m
        exp_alerts: &down
          - exp_labels: {severity: critical, job: berth}
            exp_annotations: {summary: No replica of Berth can be scraped.}

  - name: down when there is no target at all
    interval: 1m
    alert_rule_test:
      - {alertname: BerthDown, eval_time: 5m, exp_alerts: *down}

  - name: a failover is no alert, but a Lease that nobody takes is
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="berth", instance="a"}', values: 1 1 0x20}
      - {series: 'leader_election_master_status{job="berth", instance="b"}', values: 0 0 0 1x6 0x10}
    alert_rule_test:
      - {alertname: BerthNoLeader, eval_time: 4m}
      - {alertname: BerthNoLeader, eval_time: 11m}
      - alertname: BerthNoLeader
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: berth}
            exp_annotations: {summary: "No replica holds the Lease, so no Pod is scheduled."}

  - name: a failed reload counts on any replica, until it is mended
    interval: 1m
    input_series:
      - {series: 'berth_config_last_reload_successful{job="berth", instance="a"}', values: 1 0 0 1x20}
      - {series: 'berth_config_last_reload_successful{job="berth", instance="b"}', values: 1 0x9 1x10}
    alert_rule_test:
      - {alertname: BerthReloadFailed, eval_time: 5m}
      - alertname: BerthReloadFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: berth, instance: b}
            exp_annotations: {summary: "A replica runs on its old configuration, and may not start again with the new one."}
      - {alertname: BerthReloadFailed, eval_time: 11m}

  - name: gauges that must stay low
    interval: 1m
    input_series:
      - {series: 'berth_missing_rights{job="berth", instance="a"}', values: 0x9 2x40}
      - {series: 'berth_watch_lag_seconds{job="berth", instance="a", resource="pods"}', values: 20x9 180x40}
      - {series: 'berth_watch_lag_seconds{job="berth", instance="a", resource="nodes"}', values: 60x50}
      - {series: 'berth_oldest_assumed_pod_age_seconds{job="berth", instance="a"}', values: 0+60x50}
      - {series: 'berth_overcommitted_nodes{job="berth", instance="a"}', values: 0x9 3x40}
      - {series: 'scheduler_pending_pods{job="berth", instance="a", queue="unschedulable"}', values: 0x9 4x40}
    alert_rule_test:
      - {alertname: BerthMissingRights, eval_time: 14m}
      - alertname: BerthMissingRights
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: berth}
            exp_annotations: {summary: "The API server refuses requests that Berth needs. /readyz?verbose names them."}
      - {alertname: BerthWatchLagging, eval_time: 14m}
      - alertname: BerthWatchLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, instance: a, resource: pods}
            exp_annotations: {summary: The watch of pods has not been current for 3m 0s.}
      - {alertname: BerthBindingUnconfirmed, eval_time: 16m}
      - alertname: BerthBindingUnconfirmed
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth}
            exp_annotations: {summary: A Pod has held room on a node for 17m 0s without being bound.}
      - {alertname: BerthNodesOvercommitted, eval_time: 19m}
      - alertname: BerthNodesOvercommitted
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth}
            exp_annotations: {summary: The Pods of 3 node(s) request more than the node has.}
      - {alertname: BerthPodsUnschedulable, eval_time: 39m}
      - alertname: BerthPodsUnschedulable
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: info, job: berth}
            exp_annotations: {summary: 4 Pod(s) fit on no node.}

  - name: counters that must stand still fire at once, and clear
    interval: 1m
    input_series:
      - {series: 'berth_cache_repairs_total{job="berth", instance="a"}', values: 0x9 1x50}
      - {series: 'berth_audit_records_total{job="berth", instance="a", result="lost"}', values: 0x9 7x50}
      - {series: 'berth_audit_records_total{job="berth", instance="a", result="written"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: BerthCacheDrift, eval_time: 9m}
      - alertname: BerthCacheDrift
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, instance: a}
            exp_annotations: {summary: The self-check found and repaired a difference in the cache.}
      - {alertname: BerthCacheDrift, eval_time: 45m}
      - {alertname: BerthAuditRecordsLost, eval_time: 9m}
      - alertname: BerthAuditRecordsLost
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, instance: a}
            exp_annotations: {summary: Decisions are missing from the audit log.}
      - {alertname: BerthAuditRecordsLost, eval_time: 25m}

  - name: errors are a share of one profile's attempts
    interval: 1m
    input_series:
      - {series: 'scheduler_schedule_attempts_total{job="berth", profile="bad", result="error"}', values: 0+25x20}
      - {series: 'scheduler_schedule_attempts_total{job="berth", profile="bad", result="scheduled"}', values: 0+75x20}
      - {series: 'scheduler_schedule_attempts_total{job="berth", profile="good", result="error"}', values: 0+1x20}
      - {series: 'scheduler_schedule_attempts_total{job="berth", profile="good", result="scheduled"}', values: 0+99x20}
      - {series: 'scheduler_schedule_attempts_total{job="berth", profile="idle", result="error"}', values: 0x20}
    alert_rule_test:
      - {alertname: BerthSchedulingErrors, eval_time: 10m}
      - alertname: BerthSchedulingErrors
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, profile: bad}
            exp_annotations: {summary: 25% of the attempts of profile bad end in an error.}

  - name: slow decisions
    interval: 1m
    input_series:
      - series: 'scheduler_scheduling_algorithm_duration_seconds_bucket{job="berth", le="0.512"}'
        values: 0+100x20 2050+50x20
      - {series: 'scheduler_scheduling_algorithm_duration_seconds_bucket{job="berth", le="2.048"}', values: 0+100x41}
      - {series: 'scheduler_scheduling_algorithm_duration_seconds_bucket{job="berth", le="+Inf"}', values: 0+100x41}
    alert_rule_test:
      - {alertname: BerthDecisionsSlow, eval_time: 35m}
      - alertname: BerthDecisionsSlow
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth}
            exp_annotations: {summary: More than one decision in a hundred takes over a second.}

  - name: only the leader's queue is a backlog
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="berth", instance="a", name="berth"}', values: 1x40}
      - {series: 'leader_election_master_status{job="berth", instance="b", name="berth"}', values: 0x40}
      - {series: 'scheduler_pending_pods{job="berth", instance="a", queue="active"}', values: 0x19 200x20}
      - {series: 'scheduler_pending_pods{job="berth", instance="b", queue="active"}', values: 500x40}
    alert_rule_test:
      - {alertname: BerthQueueBacklog, eval_time: 34m}
      - alertname: BerthQueueBacklog
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth}
            exp_annotations: {summary: 200 Pods are waiting for their turn.}

  - name: a long wait is named by its team, however the target is labelled, and only by the leader
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="berth", instance="a", name="berth"}', values: 1x200}
      - {series: 'leader_election_master_status{job="berth", instance="b", name="berth"}', values: 0x200}
      - {series: 'berth_longest_wait_seconds{job="berth", instance="a", namespace="vision"}', values: 85800+60x40}
      - series: 'berth_longest_wait_seconds{job="berth", instance="a", namespace="ops", exported_namespace="nlp"}'
        values: 85800+60x40
      - {series: 'berth_longest_wait_seconds{job="berth", instance="a", namespace="quick"}', values: 0+60x40}
      - {series: 'berth_longest_wait_seconds{job="berth", instance="b", namespace="stale"}', values: 90000x40}
    alert_rule_test:
      - {alertname: BerthJobWaitingLong, eval_time: 25m}
      - alertname: BerthJobWaitingLong
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, namespace: vision}
            exp_annotations: {summary: A job in vision has waited for 1d 0h 16m 0s.}
          - exp_labels: {severity: warning, job: berth, namespace: nlp}
            exp_annotations: {summary: A job in nlp has waited for 1d 0h 16m 0s.}

  - name: a team is short only while it waits, and is not making up for past use
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="berth", instance="a", name="berth"}', values: 1x200}
      - {series: 'leader_election_master_status{job="berth", instance="b", name="berth"}', values: 0x200}
      - {series: 'berth_team_share{job="berth", instance="a", namespace="vision", type="used"}', values: 0.4x9 0.1x190}
      - {series: 'berth_team_share{job="berth", instance="a", namespace="vision", type="past"}', values: 0.3x200}
      - {series: 'berth_team_share{job="berth", instance="a", namespace="vision", type="deserved"}', values: 0.4x200}
      - {series: 'berth_longest_wait_seconds{job="berth", instance="a", namespace="vision"}', values: 60+60x200}
      - series: 'berth_team_share{job="berth", instance="a", namespace="ops", exported_namespace="nlp", type="used"}'
        values: 0.4x9 0x190
      - series: 'berth_team_share{job="berth", instance="a", namespace="ops", exported_namespace="nlp", type="past"}'
        values: 0x200
      - series: 'berth_team_share{job="berth", instance="a", namespace="ops", exported_namespace="nlp", type="deserved"}'
        values: 0.4x200
      - series: 'berth_longest_wait_seconds{job="berth", instance="a", namespace="ops", exported_namespace="nlp"}'
        values: 60+60x200
      - {series: 'berth_team_share{job="berth", instance="a", namespace="near", type="used"}', values: 0.3x200}
      - {series: 'berth_team_share{job="berth", instance="a", namespace="near", type="past"}', values: 0.3x200}
      - {series: 'berth_team_share{job="berth", instance="a", namespace="near", type="deserved"}', values: 0.4x200}
      - {series: 'berth_longest_wait_seconds{job="berth", instance="a", namespace="near"}', values: 60+60x200}
      - {series: 'berth_team_share{job="berth", instance="a", namespace="content", type="used"}', values: 0.1x200}
      - {series: 'berth_team_share{job="berth", instance="a", namespace="content", type="past"}', values: 0.1x200}
      - {series: 'berth_team_share{job="berth", instance="a", namespace="content", type="deserved"}', values: 0.4x200}
      - {series: 'berth_longest_wait_seconds{job="berth", instance="a", namespace="content"}', values: 0x200}
      - {series: 'berth_team_share{job="berth", instance="a", namespace="heavy", type="used"}', values: 0.1x200}
      - {series: 'berth_team_share{job="berth", instance="a", namespace="heavy", type="past"}', values: 0.8x200}
      - {series: 'berth_team_share{job="berth", instance="a", namespace="heavy", type="deserved"}', values: 0.4x200}
      - {series: 'berth_longest_wait_seconds{job="berth", instance="a", namespace="heavy"}', values: 60+60x200}
      - {series: 'berth_team_share{job="berth", instance="a", namespace="owed-nothing", type="used"}', values: 0x200}
      - {series: 'berth_team_share{job="berth", instance="a", namespace="owed-nothing", type="past"}', values: 0x200}
      - series: 'berth_team_share{job="berth", instance="a", namespace="owed-nothing", type="deserved"}'
        values: 0x200
      - {series: 'berth_longest_wait_seconds{job="berth", instance="a", namespace="owed-nothing"}', values: 60+60x200}
      - {series: 'berth_team_share{job="berth", instance="b", namespace="near", type="used"}', values: 0x200}
      - {series: 'berth_team_share{job="berth", instance="b", namespace="near", type="past"}', values: 0x200}
      - {series: 'berth_team_share{job="berth", instance="b", namespace="near", type="deserved"}', values: 0.4x200}
      - {series: 'berth_longest_wait_seconds{job="berth", instance="b", namespace="near"}', values: 60+60x200}
    alert_rule_test:
      - {alertname: BerthTeamBelowShare, eval_time: 129m}
      - alertname: BerthTeamBelowShare
        eval_time: 130m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, namespace: vision}
            exp_annotations: {summary: "The team vision has work waiting, and lacks 75% of its share."}
          - exp_labels: {severity: warning, job: berth, namespace: nlp}
            exp_annotations: {summary: "The team nlp has work waiting, and lacks 100% of its share."}

  - name: idle reserved room matters for GPUs, as a part of all of them
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="berth", instance="a", name="berth"}', values: 1x200}
      - {series: 'leader_election_master_status{job="berth", instance="b", name="berth"}', values: 0x200}
      - {series: 'berth_reserved_idle{job="berth", instance="a", resource="nvidia.com/gpu"}', values: 8x9 100x190}
      - {series: 'berth_allocatable{job="berth", instance="a", resource="nvidia.com/gpu"}', values: 400x200}
      - {series: 'berth_reserved_idle{job="berth", instance="a", resource="amd.com/gpu"}', values: 100x200}
      - {series: 'berth_allocatable{job="berth", instance="a", resource="amd.com/gpu"}', values: 800x200}
      - {series: 'berth_reserved_idle{job="berth", instance="a", resource="cpu"}', values: 900x200}
      - {series: 'berth_allocatable{job="berth", instance="a", resource="cpu"}', values: 1000x200}
      - {series: 'berth_reserved_idle{job="berth", instance="b", resource="amd.com/gpu"}', values: 800x200}
      - {series: 'berth_allocatable{job="berth", instance="b", resource="amd.com/gpu"}', values: 800x200}
    alert_rule_test:
      - {alertname: BerthReservedGPUsIdle, eval_time: 129m}
      - alertname: BerthReservedGPUsIdle
        eval_time: 130m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, resource: nvidia.com/gpu}
            exp_annotations: {summary: 25% of all nvidia.com/gpu is idle and kept for waiting jobs.}

  - name: the tutorials' names carry Berth's series and nobody else's
    interval: 1m
    input_series:
      - {series: 'scheduler_schedule_attempts_total{job="berth", result="scheduled"}', values: 0+60x10}
      - {series: 'scheduler_schedule_attempts_total{job="kube-scheduler", result="scheduled"}', values: 0+60x10}
      - {series: 'scheduler_scheduling_attempt_duration_seconds_bucket{job="berth", le="1"}', values: 0+60x10}
      - {series: 'scheduler_scheduling_attempt_duration_seconds_bucket{job="berth", le="+Inf"}', values: 0+60x10}
    promql_expr_test:
      - expr: scheduler_pod_scheduling_attempts_total{result="scheduled"}
        eval_time: 10m
        exp_samples:
          - {labels: 'scheduler_pod_scheduling_attempts_total{job="berth", result="scheduled"}', value: 600}
      - expr: histogram_quantile(0.5, sum by (le) (rate(scheduler_scheduling_duration_seconds_bucket[5m])))
        eval_time: 10m
        exp_samples: [{labels: "{}", value: 0.5}]
