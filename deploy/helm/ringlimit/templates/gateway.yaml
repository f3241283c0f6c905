{{- $gateway := .Values.gateway }}
{{- if $gateway.enabled }}
{{- $name := include "ringlimit.name" . }}
{{- $self := list $ "gateway" }}
{{- $metadata := include "ringlimit.metadata" (append $self "gateway") }}
{{- $envoy := $gateway.envoy }}
{{- $answers := or $gateway.forwardAuth.enabled $envoy.enabled }}
{{- $proxies := or $gateway.upstreams (not $answers) }}
{{- $domains := or $envoy.config $envoy.existingConfigMap }}
{{- if not (or $gateway.upstreams $gateway.routes $answers) }}
{{- fail "set gateway.upstreams, gateway.routes, gateway.forwardAuth.enabled or gateway.envoy.enabled" }}
{{- end }}
{{- if and $answers (has "none" $gateway.trustedProxies) }}
{{- fail "forward-auth and Envoy's service answer only gateway.trustedProxies; set it to the networks of the proxies that ask" }}
{{- end }}
{{- if and (or $domains $envoy.shadow $envoy.tlsSecret) (not $envoy.enabled) }}
{{- fail "gateway.envoy.config, existingConfigMap, shadow and tlsSecret need gateway.envoy.enabled" }}
{{- end }}
{{- if and $envoy.tlsSecret $proxies }}
{{- fail "gateway.envoy.tlsSecret would give the gateway's own proxy TLS too; leave gateway.upstreams out" }}
{{- end }}
{{- if and $envoy.config $envoy.existingConfigMap }}
{{- fail "set gateway.envoy.config or gateway.envoy.existingConfigMap, not both" }}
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
            {{- if $gateway.forwardAuth.enabled }}
            - --auth-listen=0.0.0.0:8081
            {{- end }}
            {{- if $envoy.enabled }}
            - --envoy-listen=0.0.0.0:8082
            {{- end }}
            {{- if $domains }}
            - --envoy-config=/etc/ringlimit/envoy
            {{- end }}
            {{- if $envoy.shadow }}
            - --envoy-shadow
            {{- end }}
            {{- if $envoy.tlsSecret }}
            - --tls-cert-file=/etc/ringlimit/envoy-tls/tls.crt
            - --tls-key-file=/etc/ringlimit/envoy-tls/tls.key
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - --redis-ca-cert-file=/etc/ringlimit/tls/ca.crt
            {{- end }}
            {{- range $gateway.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: RINGLIMIT_GATEWAY_REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: {{ $gateway.credentialSecret | default (include "ringlimit.secret" .) | quote }}, key: password}}}
            {{- with $gateway.credentialSecret }}
            - {name: RINGLIMIT_GATEWAY_REDIS_USERNAME, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: username}}}
            {{- end }}
            {{- range $gateway.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            {{- if $proxies }}
            - {name: http, containerPort: 8080}
            {{- end }}
            {{- if $gateway.forwardAuth.enabled }}
            - {name: auth, containerPort: 8081}
            {{- end }}
            {{- if $envoy.enabled }}
            - {name: envoy, containerPort: 8082}
            {{- end }}
            - {name: admin, containerPort: 9080}
          {{- include "ringlimit.probes" . | nindent 10 }}
          resources: {{ toJson $gateway.resources }}
          volumeMounts:
            {{- range $volume, $used := dict "tls" .Values.tls.existingSecret "routes" $gateway.routes "envoy" $domains "envoy-tls" $envoy.tlsSecret }}
            {{- if $used }}
            - {name: {{ $volume }}, mountPath: /etc/ringlimit/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        {{- with .Values.tls.existingSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
        {{- end }}
        {{- with $envoy.tlsSecret }}
        - {name: envoy-tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if $gateway.routes }}
        - {name: routes, configMap: {name: {{ $name }}-routes}}
        {{- end }}
        {{- if $domains }}
        - {name: envoy, configMap: {name: {{ $envoy.existingConfigMap | default (print $name "-envoy") | quote }}}}
        {{- end }}
{{- if $answers }}
---
# These ports take a proxy's word for who is calling, so they stay inside the cluster whatever gateway.serviceType is.
apiVersion: v1
kind: Service
{{ include "ringlimit.metadata" (append $self "check") }}
spec:
  selector: {{ include "ringlimit.labels" $self }}
  ports:
    {{- if $gateway.forwardAuth.enabled }}
    - {name: http-auth, port: 8081, targetPort: auth}
    {{- end }}
    {{- if $envoy.enabled }}
    {{- $protocol := ternary "tls" "grpc" (not (empty $envoy.tlsSecret)) }}
    - {name: {{ $protocol }}-envoy, port: 8082, targetPort: envoy, appProtocol: {{ $protocol }}}
    {{- end }}
  {{- include "ringlimit.trafficDistribution" . | nindent 2 }}
{{- end }}
{{- if $proxies }}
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
{{- end }}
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
{{- with $envoy.config }}
---
apiVersion: v1
kind: ConfigMap
{{ include "ringlimit.metadata" (append $self "envoy") }}
data: {{ toJson . }}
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
