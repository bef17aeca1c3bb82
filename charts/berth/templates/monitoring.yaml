{{- $name := include "berth.fullname" . -}}
{{- $shadow := (.Values.shadow).enabled -}}
{{- with .Values.serviceMonitor }}
{{- if .enabled }}
{{- $secret := .tokenSecret | default (printf "%s-metrics" $name) }}
{{- if not (or .tokenSecret $shadow) }}
{{- if not $.Values.rbac.create }}
{{- fail "serviceMonitor.enabled needs rbac.create, or serviceMonitor.tokenSecret with a token that may get /metrics" }}
{{- end }}
---
# Not Prometheus' own token, which has wider rights and would go to a server that may be unverified.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ $secret }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "berth.labels" $ | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $name }}-metrics
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "berth.monitoringMetadata" (list $ .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "berth.selectorLabels" $ | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      interval: {{ .interval | quote }}
      {{- if not $shadow }}
      authorization:
        credentials: {name: {{ $secret | quote }}, key: token}
      {{- end }}
      tlsConfig:
        {{- .tlsConfig | default (dict "insecureSkipVerify" true) | toYaml | nindent 8 }}
{{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "berth.monitoringMetadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- /* The Prometheus Operator names a job after its Service. */}}
  {{- $rules := .Files.Get "files/rules.yaml" | replace `job="berth"` (printf "job=%q" $name) }}
  {{- if $shadow }}
  {{- /* No Pod waits for a shadow. */}}
  {{- $rules = replace "severity: critical" "severity: warning" $rules }}
  {{- end }}
  {{- $rules | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if and .Values.dashboard.enabled (not $shadow) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $metadata := include "berth.monitoringMetadata" (list . .Values.dashboard.labels) | fromYaml }}
  {{- set $metadata "name" (printf "%s-dashboard" $name) | toYaml | nindent 2 }}
data:
  berth.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}

{{- /* Of (the root, more labels): Prometheus and Grafana find their objects by label. */}}
{{- define "berth.monitoringMetadata" -}}
{{- mergeOverwrite (dict "labels" (last . | default dict | deepCopy)) (include "berth.metadata" (first .) | fromYaml) | toYaml -}}
{{- end -}}
