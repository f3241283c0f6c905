{{/* Short enough for a StatefulSet's revision label and for every suffix. */}}
{{- define "ringlimit.name" -}}
{{- ternary .Release.Name (printf "%s-ringlimit" .Release.Name) (contains "ringlimit" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "ringlimit.secret" -}}
{{- .Values.auth.existingSecret | default (include "ringlimit.name" .) -}}
{{- end }}

{{- define "ringlimit.image" -}}
{{- $hint := "build deploy/Dockerfile, push it, and set image.repository and image.tag" -}}
image: {{ printf "%s:%s" (required $hint .Values.image.repository) (required $hint .Values.image.tag) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "ringlimit.trafficDistribution" -}}
{{- if .Values.sameZoneRouting -}}
trafficDistribution: {{ ternary "PreferSameZone" "PreferClose" (semverCompare ">=1.35.0-0" .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- end }}

{{/* The rest take (list $ component), where the component is "node" or "gateway". */}}

{{- define "ringlimit.labels" -}}
{app.kubernetes.io/name: ringlimit, app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}, app.kubernetes.io/component: {{ last . }}}
{{- end }}

{{/* A third item is a suffix for the name. */}}
{{- define "ringlimit.metadata" -}}
metadata:
  name: {{ prepend (slice . 2) (include "ringlimit.name" (first .)) | join "-" }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels: {{ include "ringlimit.labels" (slice . 0 2) }}
{{- end }}

{{- define "ringlimit.pod" -}}
{{- $all := (first .).Values }}
{{- $own := get $all (last .) -}}
metadata:
  labels: {{ include "ringlimit.labels" . }}
  annotations: {{ toJson $own.podAnnotations }}
spec:
  # Else a Service named ringlimit sets RINGLIMIT_PORT=tcp://..., which is read as --port.
  enableServiceLinks: false
  {{- $asksForZone := and (eq (last .) "node") (not $all.node.zone) }}
  automountServiceAccountToken: {{ $asksForZone }}
  {{- if $asksForZone }}
  serviceAccountName: {{ include "ringlimit.name" (first .) }}
  {{- end }}
  imagePullSecrets: {{ toJson $all.image.pullSecrets }}
  nodeSelector: {{ toJson $own.nodeSelector }}
  tolerations: {{ toJson $own.tolerations }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector: {matchLabels: {{ include "ringlimit.labels" . }}}
    {{- if not $all.node.zone }}
    # A volume ties a node to its zone for good, so its first placement must be right. Gateways go where there is room.
    - topologyKey: topology.kubernetes.io/zone
      maxSkew: 1
      nodeTaintsPolicy: Honor # a zone whose machines are all tainted is no place to spread to
      {{- if eq (last .) "node" }}
      whenUnsatisfiable: DoNotSchedule
      minDomains: {{ $all.node.minZones }}
      {{- else }}
      whenUnsatisfiable: ScheduleAnyway
      {{- end }}
      labelSelector: {matchLabels: {{ include "ringlimit.labels" . }}}
    {{- end }}
{{- end }}

{{- define "ringlimit.probes" -}}
startupProbe: {httpGet: {path: /healthz, port: admin}, periodSeconds: 2, failureThreshold: 150}
livenessProbe: {httpGet: {path: /healthz, port: admin}, periodSeconds: 10, timeoutSeconds: 5}
readinessProbe: {httpGet: {path: /readyz, port: admin}, periodSeconds: 2, timeoutSeconds: 2}
{{- end }}

{{/* What each component has beside its pods. */}}
{{- define "ringlimit.companions" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "ringlimit.metadata" (append . (last .)) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {{ include "ringlimit.labels" . }}}
{{- $monitor := (first .).Values.podMonitor }}
{{- if $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ mergeOverwrite (include "ringlimit.metadata" (append . (last .)) | fromYaml) (dict "metadata" (dict "labels" $monitor.labels)) | toYaml }}
spec:
  selector: {matchLabels: {{ include "ringlimit.labels" . }}}
  podMetricsEndpoints: [{port: admin, honorLabels: true}]
{{- end }}
{{- end }}
