{{/* 52 leaves room for the suffixes that a StatefulSet adds to labels. */}}
{{- define "sinkd.name" -}}
{{- contains "sinkd" .Release.Name | ternary .Release.Name (printf "sinkd-%s" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "sinkd.kind" -}}
{{- .Values.staticMembership | ternary "StatefulSet" "Deployment" -}}
{{- end -}}

{{- define "sinkd.selector" -}}
app.kubernetes.io/name: sinkd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "sinkd.metadata" -}}
name: {{ include "sinkd.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "sinkd.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
  helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end -}}

{{- define "sinkd.config" -}}
{{- $config := mergeOverwrite (deepCopy .Values.config) (dict "http" (dict "listen" ":9480")) -}}
{{- if .Values.staticMembership -}}
{{- $_ := set $config.kafka "instance_id" "${POD_NAME}" -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}
