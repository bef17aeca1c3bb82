{{- $name := include "berth.fullname" . -}}
{{- $shadow := (.Values.shadow).enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  replicas: {{ if $shadow }}1{{ else }}{{ .Values.replicas }}{{ end }}
  strategy:
    {{- if $shadow }}
    # Two shadows would record everything twice.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    # Replicas that never become ready never take down the last one that works.
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: {{ ternary 1 0 (gt (int .Values.replicas) 1) }}
    {{- end }}
  selector:
    matchLabels:
      {{- include "berth.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "berth.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ include "berth.neverReloaded" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "berth.podFields" . | nindent 6 }}
      {{- /* A shadow is worth no other Pod's eviction. */}}
      {{- if or .Values.priorityClassName (not $shadow) }}
      priorityClassName: {{ .Values.priorityClassName | default $name | quote }}
      {{- end }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "berth.selectorLabels" . | nindent 20 }}
        {{- end }}
      containers:
        - name: berth
          {{- include "berth.containerFields" . | nindent 10 }}
          args:
            {{- include "berth.args" . | nindent 12 }}
          env:
            {{- include "berth.env" . | nindent 12 }}
          ports:
            - name: https
              containerPort: 10259
            {{- with .Values.metricsPort }}
            - name: metrics
              containerPort: {{ . }}
            {{- end }}
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
      volumes:
        {{- include "berth.volumes" (list . $name .Values.audit.volume) | nindent 8 }}
