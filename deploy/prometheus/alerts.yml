# Alerts for ringlimit. They take one `job` to be one cluster, whatever it is called.
# After a change, run `promtool test rules alerts_test.yml`.
groups:
  - name: ringlimit-cluster
    rules:
      - alert: RinglimitNodeLost
        expr: max by (job, zone) (ringlimit_members_lost) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: 'A node vanished without leaving{{ with $labels.zone }}, in zone {{ . }}{{ end }}'
          description: Its copies have taken over. The status page names it; start it again or replace it.
      - alert: RinglimitZoneLost
        expr: max by (job, zone) (ringlimit_members_lost{zone!=""} > 0 and ringlimit_members == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'Zone {{ $labels.zone }} is down or cut off'
          description: If it is only cut off, each side admits the whole limit until the network heals.
      # The alerts above come from the survivors. This one needs none.
      - alert: RinglimitDown
        expr: max by (job) (max_over_time(ringlimit_ready[1d])) unless max by (job) (ringlimit_ready) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node is ready
          description: Every node is down, loading, or out of the reach of Prometheus.
      # The cluster misses neither a gateway nor a node that left and never came back, and forgets a lost one in an hour.
      - alert: RinglimitInstanceDown
        expr: up == 0 and on (job) (max_over_time(ringlimit_ready[1d]) or max_over_time(ringlimit_gateway_routes_stale[1d]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} does not answer Prometheus'
          description: See why it does not start, or take it out of the targets.
      - alert: RinglimitNodeNotReady
        expr: ringlimit_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} runs but is not ready'
          description: Its log says what it is waiting for.
      - alert: RinglimitCopiesMissing
        expr: sum by (job) (ringlimit_partitions_short) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value }} partitions are short of copies'
          description: One more failure can lose their counts. Add a node, or look at replication lag.
      - alert: RinglimitNoRoomForPartitions
        expr: ringlimit_partitions_without_room > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} has no room for {{ $value }} of its partitions'
          description: They stay with other nodes or go without a copy. Raise its --maxmemory, or add nodes.
      - alert: RinglimitRegionBehind
        expr: max by (job, peer_region) (ringlimit_region_problem) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The region {{ $labels.peer_region }} is not getting all global counts'
          description: Global limits can be exceeded meanwhile. `ringlimit status` gives the lag and the cause.
      - alert: RinglimitReplicationLag
        expr: ringlimit_replication_lag_seconds > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The copies of {{ $labels.instance }} are behind'
          description: A crash would lose the hits that they lack. Look at processor use and the network.
      - alert: RinglimitCallsFailing
        expr: sum by (job) (rate(ringlimit_failed_calls_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Calls are answered with errors
          description: Nodes cannot reach the owners of some keys.

  - name: ringlimit-capacity
    rules:
      - alert: RinglimitMemoryHigh
        expr: ringlimit_memory_used_bytes / ringlimit_memory_max_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} uses {{ $value | humanizePercentage }} of --maxmemory'
          description: At the cap it evicts live keys. Add nodes or memory.
      - alert: RinglimitEvictingLiveKeys
        expr: increase(ringlimit_evicted_keys_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} is evicting live keys'
          description: Each evicted key hands its user fresh quota. Add nodes or memory.
      - alert: RinglimitClientsHigh
        expr: ringlimit_clients / ringlimit_clients_max > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} has {{ $value | humanizePercentage }} of --maxclients'
          description: At the cap it refuses connections.
      - alert: RinglimitSnapshotFailing
        expr: ringlimit_snapshot_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot save its counts'
          description: Its log says why. A restart of every node would lose them.
      # Leaving out short windows raises no alert: a crash then costs at most one more window of 10 s.
      - alert: RinglimitLogLeavesOutWrites
        expr: ringlimit_log_leaves_out{what!="short-windows"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The disk of {{ $labels.instance }} does not keep up with its log'
          description: A crash of every node would lose more than the last 100 ms. Give --dir a faster disk, or more room.

  - name: ringlimit-traffic
    rules:
      # Commands, as limiter libraries send no RATELIMIT.
      - alert: RinglimitTrafficSpike
        expr: |
          sum by (job) (rate(ringlimit_commands_total[5m])) > 100
          and sum by (job) (rate(ringlimit_commands_total[5m])) > 3 * sum by (job) (rate(ringlimit_commands_total[5m] offset 1h))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Traffic is over three times that of an hour ago
          description: The status page shows which services have it.
      # A service that always denies much, such as a login under steady attack, stays quiet.
      - alert: RinglimitDenialSpike
        expr: |
          sum by (job, service) (rate(ringlimit_decisions_total{result="denied"}[5m])) > 10
          and sum by (job, service) (rate(ringlimit_decisions_total{result="denied"}[5m]))
            > 0.2 * sum by (job, service) (rate(ringlimit_decisions_total[5m]))
          unless sum by (job, service) (rate(ringlimit_decisions_total{result="denied"}[5m]))
            < 3 * sum by (job, service) (rate(ringlimit_decisions_total{result="denied"}[5m] offset 1h))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Denials of {{ $labels.service }} have shot up'
          description: Run `ringlimit top`. A few users suggest abuse; many suggest a wrong rule.
      - alert: RinglimitRulesStale
        expr: ringlimit_rules_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot read or save its rules'
          description: It goes on with the last good ones. Its log and the status page say why.
      - alert: RinglimitUsersStale
        expr: ringlimit_users_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot read its users file'
          description: A credential that was removed since still works. The node's log names the mistake.
      - alert: RinglimitRulesDiffer
        expr: max by (job) (ringlimit_rules_disagreeing_peers) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Nodes have different rules
          description: A user's limit depends on the node that holds the key. Give every node the same --rules.
      - alert: RinglimitEvictingClients
        expr: increase(ringlimit_evicted_clients_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} closes clients that hold too much memory'
          description: Its log names them. Have them read their replies and send less at once, or raise --maxmemory-clients.
      - alert: RinglimitUnknownCommands
        expr: sum by (job) (increase(ringlimit_unknown_commands_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A client keeps sending commands that ringlimit does not have
          description: Some limiter libraries take that error to mean "allow". The log names the command and the client.
      - alert: RinglimitErrorReplies
        # CallsFailing and NodeNotReady cover the cause that is left out.
        expr: sum by (job, cause) (increase(ringlimit_error_replies_total{cause!="unavailable"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'A limiter keeps getting errors: {{ $labels.cause }}'
          description: Some limiter libraries take an error to mean "allow". The log quotes it, and names the command and the client.

  - name: ringlimit-gateway
    rules:
      - alert: RinglimitGatewayWithoutStore
        expr: sum by (job) (rate(ringlimit_gateway_store_failures_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Gateways get no answer from the store
          description: They decide by --on-failure, so limits are not exact.
      - alert: RinglimitGatewayRoutesStale
        expr: ringlimit_gateway_routes_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot read its routes file'
          description: It goes on with the last good routes. Its log says why.
      - alert: RinglimitGatewayEnvoyConfigStale
        expr: ringlimit_gateway_envoy_config_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot read a file in --envoy-config'
          description: It goes on with the last good domains. Its log gives the line and the cause.
      # Some expired tokens and malformed requests always come, so these two go by their share.
      - alert: RinglimitGatewayBadTokens
        expr: |
          sum by (job) (rate(ringlimit_gateway_bad_tokens_total[5m]))
            > 0.1 * sum by (job) (rate(ringlimit_gateway_decisions_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the gateways' requests have a bad token
          description: Their users are limited by address, without their plans. The log says why; check the keys, issuer and audience.
      - alert: RinglimitGatewayInvalidRequests
        expr: |
          sum by (job) (rate(ringlimit_gateway_decisions_total{result="invalid"}[5m]))
            > 0.05 * sum by (job) (rate(ringlimit_gateway_decisions_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a twentieth of the gateways' requests are invalid
          description: The log says why. A proxy missing from --trusted-proxies does this, as does an Envoy domain without a file.
      - alert: RinglimitGatewayDroppedCalls
        expr: sum by (job) (increase(ringlimit_gateway_dropped_calls_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Calls that gateways admitted without the store will never be recorded
          description: Usage is too low by that many. Bring the store back, or raise --owed-memory.
      - alert: RinglimitGatewayDoubtfulCalls
        expr: sum by (job) (increase(ringlimit_gateway_doubtful_calls_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Gateways keep getting no answer to calls that the store may have recorded
          description: Usage may be wrong by that many. See why the store is slow, or raise --store-timeout or Envoy's timeout.
      - alert: RinglimitGatewayOwesCalls
        expr: ringlimit_gateway_owed_calls > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} has admitted calls that the store has yet to record'
          description: They are lost if it stops before the store is back.
