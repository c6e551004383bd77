# Build the image from the Dockerfile, and push it where the cluster can pull it.
image:
  repository: sinkd
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

# sinkd's own configuration; see docs/configuration.md. The chart sets http.listen. A change rolls the pods.
config:
  kafka:
    brokers: [kafka:9092]
  pipelines:
    - name: orders
      topics: [orders]
      clickhouse:
        dsn: clickhouse://default@clickhouse:9000/default

# Existing Secrets whose keys become environment variables, for ${NAME} in config and for cloud credentials.
envSecrets: []
# Existing Secrets to mount at /etc/secrets/SECRET/KEY, for the _file keys. Kubernetes keeps them up to date.
fileSecrets: []
# Variables for the chart to keep in a Secret of its own, as NAME: value.
secretEnv: {}
# Other variables, in a container's own form.
env: []

# Instances beyond a pipeline's number of partitions get none of its work.
replicaCount: 1

# Runs a StatefulSet, with each pod's name as kafka.instance_id, so that a restart causes no rebalance.
staticMembership: false

# Scales on lag. Needs KEDA, and a Prometheus that scrapes sinkd through serviceMonitor.
autoscaling:
  enabled: false
  prometheusURL: http://prometheus-operated.monitoring:9090
  minReplicas: 1
  maxReplicas: 4
  # Keep this above the records that wait for one batch, or for one Parquet rotation.
  lagRecordsPerReplica: 1000000

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

# memory_limit defaults to half the memory limit, and at most 512MiB.
resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 1Gi}

# Keep this above config.shutdown_timeout.
terminationGracePeriodSeconds: 45

serviceAccount:
  # For workload identity, such as eks.amazonaws.com/role-arn.
  annotations: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}

# For Parquet files on a volume, Hadoop's XML or a schema file.
extraVolumes: []
extraVolumeMounts: []
