# For `promtool test rules`.
rule_files: [../packaging/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: capfence_delegations_total{outcome="epoch_mismatch"}
        values: 0+60x30 1800x30
      - series: capfence_delegations_total{outcome="ok"}
        values: 0+600x60
      - series: capfence_map_used{map="cf_rules"}
        values: 10x30 90x30
      - series: capfence_map_size{map="cf_rules"}
        values: 100x61
    alert_rule_test:
      - {eval_time: 10m, alertname: CapfenceEpochSkew}
      - eval_time: 25m
        alertname: CapfenceEpochSkew
        exp_alerts:
          - exp_labels: {severity: warning, outcome: epoch_mismatch}
            exp_annotations:
              summary: Tokens keep crossing epochs. Finish the roll, or have the orchestrator re-mint.
      - {eval_time: 45m, alertname: CapfenceEpochSkew}
      - {eval_time: 25m, alertname: CapfenceMapNearlyFull}
      - eval_time: 45m
        alertname: CapfenceMapNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, map: cf_rules}
            exp_annotations: {summary: cf_rules is nearly full.}
  - interval: 1m
    input_series:
      - series: capfence_fleet_lease_seconds
        values: 9 9 0 9 9 0x9 9x9
      - series: capfence_fleet_unconfirmed_revocations
        values: 0 0 1 0 0 2x9 0x9
    alert_rule_test:
      - {eval_time: 2m, alertname: CapfenceLeaseLapsed}
      - {eval_time: 2m, alertname: CapfenceRevocationsUnconfirmed}
      - eval_time: 10m
        alertname: CapfenceLeaseLapsed
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: This host is out of touch with the fleet. `capfence fleet status` says why.
      - eval_time: 10m
        alertname: CapfenceRevocationsUnconfirmed
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Other hosts may still honour what was revoked here. Revoke it there too.
      - {eval_time: 20m, alertname: CapfenceLeaseLapsed}
      - {eval_time: 20m, alertname: CapfenceRevocationsUnconfirmed}
