{{- $name := include "sinkd.name" . }}
apiVersion: apps/v1
kind: {{ include "sinkd.kind" . }}
metadata:
  {{- include "sinkd.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  {{- if .Values.staticMembership }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  {{- end }}
  selector:
    matchLabels:
      {{- include "sinkd.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "sinkd.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- with pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      containers:
        - name: sinkd
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, -c, /etc/sinkd/sinkd.yaml]
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - {name: http, containerPort: 9480}
          # /healthz ignores the destinations, so an outage restarts nothing.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- if or .Values.envSecrets .Values.secretEnv }}
          envFrom:
            {{- range .Values.envSecrets }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
            {{- if .Values.secretEnv }}
            - secretRef: {name: {{ $name }}}
            {{- end }}
          {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/sinkd, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- range $i, $secret := .Values.fileSecrets }}
            - {name: secret-{{ $i }}, mountPath: /etc/secrets/{{ $secret }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: tmp, emptyDir: {}}
        {{- range $i, $secret := .Values.fileSecrets }}
        - {name: secret-{{ $i }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
