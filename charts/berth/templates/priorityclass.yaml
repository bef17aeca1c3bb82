{{- if not (or .Values.priorityClassName (.Values.shadow).enabled) -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "berth.fullname" . }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
value: 1000000000
description: For Berth's own Pods, so that no workload can preempt its scheduler.
{{- end }}
