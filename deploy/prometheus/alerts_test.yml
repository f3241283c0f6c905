# Each test lists the alerts that fire, so it also shows that no other does.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a node is lost, then the rest of its zone, then every node
    interval: 1m
    input_series:
      - {series: 'ringlimit_ready{job="r",instance="a"}', values: 1x29 stale}
      - {series: 'ringlimit_members{job="r",instance="a",zone="c"}', values: 2x4 1x4 0x19 stale}
      - {series: 'ringlimit_members_lost{job="r",instance="a",zone="c"}', values: 0x4 1x4 2x19 stale}
      - {series: 'ringlimit_partitions_short{job="r",instance="a"}', values: 0x4 90 0x3 300x19 stale}
    promql_expr_test:
      - {eval_time: 5m, expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', exp_samples: []}
      - eval_time: 7m
        expr: *firing
        exp_samples: [{labels: '{alertname="RinglimitNodeLost"}', value: 1}]
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RinglimitNodeLost"}', value: 1}
          - {labels: '{alertname="RinglimitZoneLost"}', value: 1}
          - {labels: '{alertname="RinglimitCopiesMissing"}', value: 1}
      - eval_time: 32m
        expr: *firing
        exp_samples: [{labels: '{alertname="RinglimitDown"}', value: 1}]
    alert_rule_test:
      - eval_time: 7m
        alertname: RinglimitNodeLost
        exp_alerts:
          - exp_labels: {job: r, zone: c, severity: warning}
            exp_annotations:
              summary: A node vanished without leaving, in zone c
              description: Its copies have taken over. The status page names it; start it again or replace it.

  - name: a blip pages nobody, and lasting trouble does
    interval: 1m
    input_series:
      - {series: 'ringlimit_ready{job="r",instance="b"}', values: 1x30}
      - {series: 'ringlimit_ready{job="r",instance="a"}', values: 1 0 1x8 0x20}
      - {series: 'ringlimit_replication_lag_seconds{job="r",instance="a"}', values: &blip 0 1 0x8 1x20}
      - {series: 'ringlimit_partitions_without_room{job="r",instance="a"}', values: *blip}
      - {series: 'ringlimit_region_problem{job="r",instance="a",peer_region="us"}', values: *blip}
      - {series: 'ringlimit_snapshot_failing{job="r",instance="a"}', values: *blip}
      - {series: 'ringlimit_log_leaves_out{job="r",instance="a",what="any-writes"}', values: *blip}
      - {series: 'ringlimit_log_leaves_out{job="r",instance="b",what="short-windows"}', values: 1x30}
      - {series: 'ringlimit_rules_stale{job="r",instance="a"}', values: *blip}
      - {series: 'ringlimit_users_stale{job="r",instance="a"}', values: *blip}
      - {series: 'ringlimit_rules_disagreeing_peers{job="r",instance="a"}', values: *blip}
      - {series: 'ringlimit_gateway_routes_stale{job="g",instance="g"}', values: *blip}
      - {series: 'ringlimit_gateway_envoy_config_stale{job="g",instance="g"}', values: *blip}
      - {series: 'ringlimit_gateway_owed_calls{job="g",instance="g"}', values: *blip}
      - {series: 'ringlimit_memory_used_bytes{job="r",instance="a"}', values: &share 70 90 70x8 90x20}
      - {series: 'ringlimit_memory_max_bytes{job="r",instance="a"}', values: 100x30}
      - {series: 'ringlimit_clients{job="r",instance="a"}', values: *share}
      - {series: 'ringlimit_clients_max{job="r",instance="a"}', values: 100x30}
      - {series: 'ringlimit_failed_calls_total{job="r",instance="a"}', values: &events 0 5x8 6+1x20}
      - {series: 'ringlimit_unknown_commands_total{job="r",instance="a"}', values: *events}
      - {series: 'ringlimit_error_replies_total{job="r",instance="a",cause="cross_slot"}', values: *events}
      - {series: 'ringlimit_error_replies_total{job="r",instance="a",cause="unavailable"}', values: *events}
      - {series: 'ringlimit_gateway_store_failures_total{job="g",instance="g"}', values: *events}
      - {series: 'ringlimit_gateway_doubtful_calls_total{job="g",instance="g"}', values: *events}
      - {series: 'ringlimit_gateway_dropped_calls_total{job="g",instance="g"}', values: 0x24 1x5}
      - {series: 'ringlimit_evicted_keys_total{job="r",instance="a"}', values: 0x24 1x5}
      - {series: 'ringlimit_evicted_clients_total{job="r",instance="a"}', values: 0x24 1x5}
    promql_expr_test:
      - {eval_time: 10m, expr: 'count_over_time(ALERTS{alertstate="firing"}[10m])', exp_samples: []}
      - eval_time: 25m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RinglimitNodeNotReady"}', value: 1}
          - {labels: '{alertname="RinglimitReplicationLag"}', value: 1}
          - {labels: '{alertname="RinglimitNoRoomForPartitions"}', value: 1}
          - {labels: '{alertname="RinglimitRegionBehind"}', value: 1}
          - {labels: '{alertname="RinglimitSnapshotFailing"}', value: 1}
          - {labels: '{alertname="RinglimitLogLeavesOutWrites"}', value: 1}
          - {labels: '{alertname="RinglimitRulesStale"}', value: 1}
          - {labels: '{alertname="RinglimitUsersStale"}', value: 1}
          - {labels: '{alertname="RinglimitRulesDiffer"}', value: 1}
          - {labels: '{alertname="RinglimitGatewayRoutesStale"}', value: 1}
          - {labels: '{alertname="RinglimitGatewayEnvoyConfigStale"}', value: 1}
          - {labels: '{alertname="RinglimitGatewayOwesCalls"}', value: 1}
          - {labels: '{alertname="RinglimitGatewayDoubtfulCalls"}', value: 1}
          - {labels: '{alertname="RinglimitGatewayDroppedCalls"}', value: 1}
          - {labels: '{alertname="RinglimitMemoryHigh"}', value: 1}
          - {labels: '{alertname="RinglimitClientsHigh"}', value: 1}
          - {labels: '{alertname="RinglimitCallsFailing"}', value: 1}
          - {labels: '{alertname="RinglimitEvictingClients"}', value: 1}
          - {labels: '{alertname="RinglimitUnknownCommands"}', value: 1}
          - {labels: '{alertname="RinglimitErrorReplies"}', value: 1}
          - {labels: '{alertname="RinglimitGatewayWithoutStore"}', value: 1}
          - {labels: '{alertname="RinglimitEvictingLiveKeys"}', value: 1}

  - name: a node and a gateway stop gracefully and do not start again
    interval: 1m
    input_series:
      - {series: 'ringlimit_ready{job="r",instance="a"}', values: 1x90}
      - {series: 'up{job="r",instance="a"}', values: 1 0x2 1x87}
      - {series: 'up{job="r",instance="b"}', values: &stopped 1x4 0x85}
      - {series: 'ringlimit_gateway_routes_stale{job="g",instance="g"}', values: 0x4 stale}
      - {series: 'up{job="g",instance="g"}', values: *stopped}
      - {series: 'up{job="another program",instance="x"}', values: *stopped}
    promql_expr_test:
      - {eval_time: 14m, expr: 'count_over_time(ALERTS{alertstate="firing"}[14m])', exp_samples: []}
      - eval_time: 90m
        expr: 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
        exp_samples:
          - {labels: '{alertname="RinglimitInstanceDown",instance="b"}', value: 1}
          - {labels: '{alertname="RinglimitInstanceDown",instance="g"}', value: 1}

  - name: bad tokens and invalid requests go by their share
    interval: 1m
    input_series:
      - {series: 'ringlimit_gateway_decisions_total{job="g",result="allowed"}', values: 0+1000x60}
      - {series: 'ringlimit_gateway_decisions_total{job="g",result="invalid"}', values: 0+20x29 800+200x30}
      - {series: 'ringlimit_gateway_bad_tokens_total{job="g"}', values: 0+50x29 2000+500x30}
    promql_expr_test:
      - {eval_time: 29m, expr: 'count_over_time(ALERTS{alertstate="firing"}[29m])', exp_samples: []}
      - eval_time: 50m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="RinglimitGatewayBadTokens"}', value: 1}
          - {labels: '{alertname="RinglimitGatewayInvalidRequests"}', value: 1}

  - name: spikes are measured against an hour ago
    interval: 1m
    input_series:
      - {series: 'ringlimit_commands_total{job="r"}', values: 0+66000x79 5580000+366000x20}
      - {series: 'ringlimit_decisions_total{job="r",service="search",result="allowed"}', values: 0+60000x100}
      - {series: 'ringlimit_decisions_total{job="r",service="search",result="denied"}', values: 0+60x79 300000+300000x20}
      # Denied a lot since the cluster began.
      - {series: 'ringlimit_decisions_total{job="r",service="login",result="denied"}', values: 0+6000x100}
    promql_expr_test:
      - {eval_time: 79m, expr: *firing, exp_samples: []}
      - {eval_time: 79m, expr: 'count_over_time(ALERTS{alertname="RinglimitTrafficSpike",alertstate="firing"}[79m])', exp_samples: []}
      - eval_time: 92m
        expr: 'count by (alertname, service) (ALERTS{alertstate="firing"})'
        exp_samples:
          - {labels: '{alertname="RinglimitTrafficSpike"}', value: 1}
          - {labels: '{alertname="RinglimitDenialSpike",service="search"}', value: 1}
