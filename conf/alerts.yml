# Prometheus alert rules for rocegate, for a scrape job named "rocegate".
groups:
  - name: rocegate
    rules:
      - alert: RocegateDown
        expr: up{job="rocegate"} == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer."}
      - alert: RocegateLinkDown
        expr: rocegate_port_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Port {{ $labels.port }} has no link."}
      - alert: RocegateLosesFrames
        expr: >-
          rate(rocegate_missed_frames_total[5m]) > 0
          or rate(rocegate_dropped_frames_total{reason=~"tx_full|link_down|oversize"}[5m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Good frames from port {{ $labels.port }} are being lost."}
      - alert: RocegateImpairs
        expr: rocegate_impairments > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} harms good frames, as --impair asks."}
      - alert: RocegateSpoofing
        expr: rate(rocegate_dropped_frames_total{reason=~"spoofed_source|cm_invalid"}[5m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A host behind {{ $labels.port }} poses as another."}
      - alert: RocegateCorruption
        expr: rate(rocegate_dropped_frames_total{reason="bad_icrc"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Frames arrive damaged on port {{ $labels.port }}."}
      - alert: RocegateQuotaReached
        expr: rate(rocegate_dropped_frames_total{reason="quota"}[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A tenant behind {{ $labels.port }} has used up a quota."}
      - alert: RocegateTableFilling
        expr: rocegate_qps / rocegate_qp_capacity > 0.7
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The QP table is filling up; raise --max-qps."}
      - alert: RocegateWorkerBusy
        expr: rate(rocegate_worker_busy_seconds_total[5m]) > 0.95
        for: 15m
        labels: {severity: info}
        annotations: {summary: "Worker {{ $labels.worker }} is never idle."}
      - alert: RocegatePolicyRefused
        expr: increase(rocegate_failed_reloads_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "A new policy was refused, and the old one is in force."}
      - alert: RocegateNotEnforcing
        expr: rocegate_monitor_mode == 1
        for: 1d
        labels: {severity: info}
        annotations: {summary: "{{ $labels.instance }} is still in monitor mode."}
      - alert: RocegateStateFailing
        expr: rocegate_state_failing == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot save connections, or found them damaged."}
      - alert: RocegateLogLost
        expr: >-
          increase(rocegate_lost_log_lines_total[15m]) > 0
          or increase(rocegate_lost_audit_events_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "The log or the audit log of {{ $labels.instance }} is losing lines."}
      - alert: RocegateGroupProblem
        expr: rocegate_ha_problems > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "See rocegate status on {{ $labels.instance }}."}
      - alert: RocegateNoStandby
        expr: rocegate_master == 1 and rocegate_ha_members > 0 and rocegate_ha_ready_standbys == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Nobody is ready to take over from {{ $labels.instance }}."}
      - alert: RocegateNoMemberForwards
        # Give each group a job of its own, or put the label that names a group here.
        expr: max by (job) (rocegate_ha_forwarding) == 0
        for: 15s
        labels: {severity: critical}
        annotations: {summary: "No gateway of {{ $labels.job }} forwards."}
      - alert: RocegateEtcdFailing
        expr: rocegate_etcd_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} may not have the fleet's policy; see rocegate status."}
      - alert: RocegatePartRefused
        expr: rocegate_refused_parts > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} refuses a tenant's part; see rocegate status."}
      - alert: RocegateAsymmetricPath
        expr: >-
          increase(rocegate_replies_without_request_total[15m]) > 10
          or increase(rocegate_rtus_without_reply_total[15m]) > 10
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} sees only one direction of handshakes."}
