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
