{{- $gateway := .Values.gateway }}
{{- if $gateway.enabled }}
{{- $name := include "ringlimit.name" . }}
{{- $self := list $ "gateway" }}
{{- $metadata := include "ringlimit.metadata" (append $self "gateway") }}
{{- if not (or $gateway.upstreams $gateway.routes) }}
{{- fail "set gateway.upstreams or gateway.routes" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ $metadata }}
spec:
  {{- if not $gateway.autoscaling.enabled }}
  replicas: {{ $gateway.count }}
  {{- end }}
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {{ include "ringlimit.labels" $self }}}
  template:
    {{- include "ringlimit.pod" $self | nindent 4 }}
      terminationGracePeriodSeconds: {{ add $gateway.drainDelaySeconds $gateway.drainSeconds 5 }}
      containers:
        - name: gateway
          {{- include "ringlimit.image" . | nindent 10 }}
          command: [ringlimit-gateway]
          args:
            - --listen=0.0.0.0:8080
            - --admin-listen=0.0.0.0:9080
            - --redis={{ $name }}.{{ .Release.Namespace }}.svc:6379
            - --redis-cluster
            - {{ join "," $gateway.trustedProxies | required "set gateway.trustedProxies to your ingress's networks, or to {none} if clients connect directly" | printf "--trusted-proxies=%s" | quote }}
            - --drain-delay={{ $gateway.drainDelaySeconds }}s
            - --drain-timeout={{ $gateway.drainSeconds }}s
            {{- with $gateway.upstreams }}
            - {{ join "," . | printf "--upstream=%s" | quote }}
            {{- end }}
            {{- if $gateway.routes }}
            - --config=/etc/ringlimit/routes/routes.yaml
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - --redis-ca-cert-file=/etc/ringlimit/tls/ca.crt
            {{- end }}
            {{- range $gateway.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: RINGLIMIT_GATEWAY_REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: {{ include "ringlimit.secret" . | quote }}, key: password}}}
            {{- range $gateway.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9080}
          {{- include "ringlimit.probes" . | nindent 10 }}
          resources: {{ toJson $gateway.resources }}
          volumeMounts:
            {{- range $volume, $used := dict "tls" .Values.tls.existingSecret "routes" $gateway.routes }}
            {{- if $used }}
            - {name: {{ $volume }}, mountPath: /etc/ringlimit/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        {{- with .Values.tls.existingSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
        {{- end }}
        {{- if $gateway.routes }}
        - {name: routes, configMap: {name: {{ $name }}-routes}}
        {{- end }}
---
apiVersion: v1
kind: Service
{{ $metadata }}
spec:
  type: {{ $gateway.serviceType }}
  {{- if ne $gateway.serviceType "ClusterIP" }}
  externalTrafficPolicy: Local # else clients arrive with a Kubernetes node's address, and share its quota
  {{- end }}
  selector: {{ include "ringlimit.labels" $self }}
  ports: [{name: http, port: 80, targetPort: http}]
  {{- include "ringlimit.trafficDistribution" . | nindent 2 }}
---
{{ include "ringlimit.companions" $self }}
{{- if $gateway.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ $metadata }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-gateway}
  minReplicas: {{ $gateway.count }}
  maxReplicas: {{ $gateway.autoscaling.maxCount }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ $gateway.autoscaling.cpuPercent }}}}
{{- end }}
{{- with $gateway.routes }}
---
apiVersion: v1
kind: ConfigMap
{{ include "ringlimit.metadata" (append $self "routes") }}
data:
  routes.yaml: {{ quote . }}
{{- end }}
{{- end }}
