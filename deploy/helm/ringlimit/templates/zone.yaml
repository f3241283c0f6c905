{{- if not .Values.node.zone }}
{{- $name := include "ringlimit.name" . }}
{{- $self := list $ "node" }}
# A pod without a zone label reads its zone from the EndpointSlices of the headless Service.
apiVersion: v1
kind: ServiceAccount
{{ include "ringlimit.metadata" $self }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "ringlimit.metadata" $self }}
rules: [{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "ringlimit.metadata" $self }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}]
{{- end }}
