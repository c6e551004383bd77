apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sinkd.metadata" . | nindent 2 }}
data:
  sinkd.yaml: |
    {{- include "sinkd.config" . | nindent 4 }}
{{- with .Values.secretEnv }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "sinkd.metadata" $ | nindent 2 }}
data:
  {{- range $name, $value := . }}
  {{- if not (kindIs "string" $value) }}
  {{- fail (printf "secretEnv.%s is not a string; quote it, or use --set-string" $name) }}
  {{- end }}
  {{ $name }}: {{ $value | b64enc | quote }}
  {{- end }}
{{- end }}
