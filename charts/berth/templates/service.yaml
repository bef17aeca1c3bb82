apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  # For finding each replica, not for balancing. One that is not ready is the one most worth scraping.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "berth.selectorLabels" . | nindent 4 }}
  ports:
    - name: https
      port: 10259
      targetPort: https
    {{- with .Values.metricsPort }}
    - name: metrics
      port: {{ . }}
      targetPort: metrics
    {{- end }}
