{{/* Short enough that every suffix fits a 63-character name. */}}
{{- define "berth.fullname" -}}
{{- ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) | replace "." "-" | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{- define "berth.selectorLabels" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "berth.labels" -}}
{{ include "berth.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The metadata of a namespaced object that is named after the release. */}}
{{- define "berth.metadata" -}}
name: {{ include "berth.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "berth.labels" . | nindent 2 }}
{{- end -}}

{{/* The arguments of the container, as a YAML list. */}}
{{- define "berth.args" -}}
- run
- --config=/etc/berth/config.yaml
- --logging-format={{ .Values.logging.format }}
{{- if (.Values.shadow).enabled }}
- --shadow
{{- with .Values.shadow.schedulerName }}
- --shadow-scheduler={{ . }}
{{- end }}
{{- with .Values.shadow.patience }}
- --shadow-patience={{ . }}
{{- end }}
{{- /* To check a token takes a TokenReview, which is a create. */}}
- --authorization-always-allow-paths=/healthz,/readyz,/livez,/metrics
{{- if not .Values.audit.enabled }}
- --audit-log-path=-
{{- end }}
{{- end }}
{{- with .Values.logging.verbosity }}
- --v={{ . }}
{{- end }}
{{- $gates := list }}
{{- range $gate, $on := .Values.featureGates }}
{{- $gates = append $gates (printf "%s=%t" $gate $on) }}
{{- end }}
{{- with $gates }}
- {{ join "," . | printf "--feature-gates=%s" | quote }}
{{- end }}
{{- with .Values.metricsPort }}
- --metrics-port={{ . }}
{{- end }}
{{- if .Values.tls.secretName }}
- --tls-cert-file=/etc/berth-tls/tls.crt
- --tls-private-key-file=/etc/berth-tls/tls.key
{{- end }}
{{- range $module, $_ := .Values.plugins.files }}
- --plugin=/etc/berth/{{ $module }}.py
{{- end }}
{{- range .Values.plugins.configMaps }}
- --plugin=/etc/berth-plugins/{{ .file }}
{{- end }}
{{- with .Values.audit }}
{{- if .enabled }}
{{- if .volume }}
{{- /* Replicas may share the volume, so each has its own file. */}}
- --audit-log-path=/var/log/berth/$(POD_NAME).log
- --audit-log-maxsize={{ int .maxSizeMiB }}
- --audit-log-maxbackup={{ int .maxBackups }}
- --audit-log-maxage={{ int .maxAgeDays }}
{{- else }}
- --audit-log-path=-
{{- end }}
{{- if .rules }}
- --audit-policy-file=/etc/berth/audit-policy.yaml
{{- end }}
{{- end }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end -}}
