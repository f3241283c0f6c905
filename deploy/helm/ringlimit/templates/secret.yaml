{{- if not .Values.auth.existingSecret }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (include "ringlimit.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
{{ include "ringlimit.metadata" (list $ "node") }}
  annotations:
    helm.sh/resource-policy: keep # like the volumes, so that clients still get in after a reinstall
data:
  {{- range list "password" "admin-password" "cluster-secret" }}
  {{ . }}: {{ get $data . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
