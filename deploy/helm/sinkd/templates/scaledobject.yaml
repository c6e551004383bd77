{{- if .Values.autoscaling.enabled }}
{{- $ours := printf "{namespace=%q, job=%q}" .Release.Namespace (include "sinkd.name" .) }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "sinkd.metadata" . | nindent 2 }}
spec:
  scaleTargetRef:
    kind: {{ include "sinkd.kind" . }}
    name: {{ include "sinkd.name" . }}
  {{- /* Only a running instance reports lag, so there is no way back from zero. */}}
  minReplicaCount: {{ max 1 .Values.autoscaling.minReplicas }}
  maxReplicaCount: {{ .Values.autoscaling.maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ .Values.autoscaling.prometheusURL | quote }}
        threshold: {{ .Values.autoscaling.lagRecordsPerReplica | int64 | quote }}
        # More instances do nothing for a blocked table.
        query: sum(sinkd_lag_records{{ $ours }} unless on (pipeline, table) sinkd_blocked{{ $ours }} > 0)
{{- end }}
