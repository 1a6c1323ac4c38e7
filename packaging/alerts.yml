# Example alert rules for capfence. docs/operate/metrics.md describes the series.
groups:
  - name: capfence
    rules:
      - alert: CapfenceDown
        expr: up{job="capfence"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The hooks go on enforcing, but nothing can be granted or revoked.
      - alert: CapfenceEpochSkew
        expr: rate(capfence_delegations_total{outcome="epoch_mismatch"}[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tokens keep crossing epochs. Finish the roll, or have the orchestrator re-mint.
      - alert: CapfenceForgedTokens
        expr: increase(capfence_delegations_total{outcome="forged"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A token was altered, or signed with a key that has been retired.
      - alert: CapfenceStaleSandboxes
        expr: sum without (class) (rate(capfence_denials_total{reason="stale_epoch"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Sandboxes were left on an epoch that a later one narrows. Rebind them.
      - alert: CapfenceRecordsLost
        expr: increase(capfence_lost_records_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A sandbox is denied faster than it is recorded. The log's gap records name it.
      - alert: CapfenceAuditLogStuck
        expr: capfence_audit_log_stuck == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The audit log can't be written. Its disk is probably full.
      - alert: CapfenceMapNearlyFull
        expr: capfence_map_used / capfence_map_size > 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.map }} is nearly full."
      - alert: CapfenceSlowCommits
        expr: histogram_quantile(0.99, rate(capfence_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Commits are slow, and revocations with them. Look at the state store's disk.
      - alert: CapfenceLeaseLapsed
        expr: capfence_fleet_lease_seconds == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: This host is out of touch with the fleet. `capfence fleet status` says why.
      - alert: CapfenceRevocationsUnconfirmed
        expr: capfence_fleet_unconfirmed_revocations > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Other hosts may still honour what was revoked here. Revoke it there too.
