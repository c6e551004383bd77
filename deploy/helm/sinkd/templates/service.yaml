apiVersion: v1
kind: Service
metadata:
  {{- include "sinkd.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # An instance that is not ready is the one whose status matters most.
  publishNotReadyAddresses: true
  selector:
    {{- include "sinkd.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 9480, targetPort: http}
