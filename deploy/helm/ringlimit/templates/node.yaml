{{- $name := include "ringlimit.name" . }}
{{- $headless := printf "%s-headless.%s.svc" $name .Release.Namespace }}
{{- $node := .Values.node }}
{{- $self := list $ "node" }}
{{- if and .Values.rules.file .Values.rules.postgresSecret }}
{{- fail "set rules.file or rules.postgresSecret, not both" }}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
{{ include "ringlimit.metadata" $self }}
spec:
  serviceName: {{ $name }}-headless
  replicas: {{ $node.count }}
  # A starting node waits for the others, so none may wait for it. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector: {matchLabels: {{ include "ringlimit.labels" $self }}}
  template:
    {{- include "ringlimit.pod" $self | nindent 4 }}
      # The 5 are for the last replies to peers and clients.
      terminationGracePeriodSeconds: {{ add $node.preStopSeconds $node.drainSeconds 5 $node.snapshotSeconds }}
      containers:
        - name: ringlimit
          {{- include "ringlimit.image" . | nindent 10 }}
          args:
            - --name=$(POD_NAME)
            - --advertise=$(POD_IP)
            - --join={{ $headless }}:6379
            - --replicas={{ $node.replicas }}
            - --drain-timeout={{ $node.drainSeconds }}s
            {{- if not $node.zone }}
            - --zone-from-service={{ $name }}-headless
            {{- end }}
            {{- range .Values.auth.rotating }}
            - --{{ get (dict "password" "requirepass" "admin-password" "adminpass" "cluster-secret" "cluster-secret") . }}-file=/etc/ringlimit/other/{{ . }}
            {{- end }}
            {{- if .Values.auth.usersSecret }}
            - --users=/etc/ringlimit/users/users.yaml
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - --tls-cert-file=/etc/ringlimit/tls/tls.crt
            - --tls-key-file=/etc/ringlimit/tls/tls.key
            - --advertise-client=$(POD_NAME).{{ $headless }}
            {{- end }}
            {{- if .Values.rules.file }}
            - --rules=/etc/ringlimit/rules/rules.yaml
            {{- end }}
            {{- with .Values.region.name }}
            - {{ printf "--region=%s" . | quote }}
            {{- end }}
            {{- range $region, $seeds := .Values.region.peers }}
            - {{ printf "--peer-region=%s=%s" $region (join "," $seeds) | quote }}
            {{- end }}
            {{- range $node.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - name: RINGLIMIT_ZONE
              {{- if $node.zone }}
              value: {{ quote $node.zone }}
              {{- else }}
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}
              {{- end }}
            {{- range $variable, $key := dict "REQUIREPASS" "password" "ADMINPASS" "admin-password" "CLUSTER_SECRET" "cluster-secret" }}
            - {name: RINGLIMIT_{{ $variable }}, valueFrom: {secretKeyRef: {name: {{ include "ringlimit.secret" $ | quote }}, key: {{ $key }}}}}
            {{- end }}
            {{- with .Values.rules.postgresSecret }}
            - {name: RINGLIMIT_RULES, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}}
            {{- end }}
            {{- if .Values.region.peers }}
            {{- $secret := required "region.peers needs region.existingSecret" .Values.region.existingSecret }}
            - {name: RINGLIMIT_REGION_SECRET, valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: region-secret}}}
            {{- end }}
            {{- range $node.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: redis, containerPort: 6379}
            - {name: gossip, containerPort: 7379}
            - {name: gossip-udp, containerPort: 7379, protocol: UDP}
            - {name: peers, containerPort: 8379}
            - {name: admin, containerPort: 9379}
          {{- include "ringlimit.probes" . | nindent 10 }}
          lifecycle:
            preStop: {sleep: {seconds: {{ $node.preStopSeconds }}}}
          resources: {{ toJson $node.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- range $volume, $used := dict "other" .Values.auth.rotating "users" .Values.auth.usersSecret "tls" .Values.tls.existingSecret "rules" .Values.rules.file }}
            {{- if $used }}
            - {name: {{ $volume }}, mountPath: /etc/ringlimit/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        {{- with .Values.auth.rotating }}
        - name: other
          secret:
            secretName: {{ include "ringlimit.secret" $ | quote }}
            items:
              {{- range . }}
              - {key: {{ . }}-other, path: {{ . }}}
              {{- end }}
        {{- end }}
        {{- with .Values.auth.usersSecret }}
        - {name: users, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with .Values.tls.existingSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if .Values.rules.file }}
        - {name: rules, configMap: {name: {{ $name }}-rules}}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote $node.storage.size }}}}
        {{- with $node.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
---
apiVersion: v1
kind: Service
{{ include "ringlimit.metadata" (append $self "headless") }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # nodes are ready only after they have met
  selector: {{ include "ringlimit.labels" $self }}
  ports: [{name: redis, port: 6379}]
---
apiVersion: v1
kind: Service
{{ include "ringlimit.metadata" $self }}
spec:
  selector: {{ include "ringlimit.labels" $self }}
  ports: [{name: redis, port: 6379}, {name: admin, port: 9379}]
  {{- include "ringlimit.trafficDistribution" . | nindent 2 }}
---
{{ include "ringlimit.companions" $self }}
{{- with .Values.rules.file }}
---
apiVersion: v1
kind: ConfigMap
{{ include "ringlimit.metadata" (append $self "rules") }}
data:
  rules.yaml: {{ quote . }}
{{- end }}
