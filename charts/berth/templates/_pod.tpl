{{/* What the scheduler's Pod shares with the Pod that checks an upgrade, so that both read the same files. */}}
{{- define "berth.podFields" -}}
serviceAccountName: {{ include "berth.fullname" . }}
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $field }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{/* No mount has a subPath, because the kubelet would never update it. */}}
{{- define "berth.containerFields" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - {name: config, mountPath: /etc/berth, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- if .Values.tls.secretName }}
  - {name: tls, mountPath: /etc/berth-tls, readOnly: true}
  {{- end }}
  {{- if .Values.plugins.configMaps }}
  - {name: plugins, mountPath: /etc/berth-plugins, readOnly: true}
  {{- end }}
  {{- if and .Values.audit.enabled .Values.audit.volume }}
  - {name: audit, mountPath: /var/log/berth}
  {{- end }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "berth.env" -}}
- name: POD_NAME
  valueFrom:
    fieldRef:
      fieldPath: metadata.name
{{- with .Values.extraEnv }}
{{- toYaml . | nindent 0 }}
{{- end }}
{{- end -}}

{{/* Takes (the root, the name of the ConfigMap of files, the volume source of the audit log). */}}
{{- define "berth.volumes" -}}
{{- $configMap := index . 1 -}}
{{- $auditVolume := index . 2 -}}
{{- with first . -}}
- name: config
  configMap:
    name: {{ $configMap }}
- name: tmp
  emptyDir:
    sizeLimit: 64Mi
{{- with .Values.tls.secretName }}
- name: tls
  secret:
    secretName: {{ quote . }}
{{- end }}
{{- with .Values.plugins.configMaps }}
- name: plugins
  projected:
    sources:
      {{- range . }}
      - configMap:
          name: {{ quote .name }}
          items:
            - {key: {{ quote .file }}, path: {{ quote .file }}}
      {{- end }}
{{- end }}
{{- if and .Values.audit.enabled .Values.audit.volume }}
- name: audit
  {{- toYaml $auditVolume | nindent 2 }}
{{- end }}
{{- with .Values.extraVolumes }}
{{- toYaml . | nindent 0 }}
{{- end }}
{{- end -}}
{{- end -}}
