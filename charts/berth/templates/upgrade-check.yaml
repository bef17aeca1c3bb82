{{- /*
A running replica survives a bad file, but one that starts does not. So the new image tries the new flags and files
before Helm changes anything. A failed revision stays in Helm's history, so a rollback is checked too.

Only an upgrade renders this: those who apply the output of `helm template` would get a Job that cannot be changed.
*/ -}}
{{- if and .Release.IsUpgrade (dig "enabled" true (.Values.upgradeCheck | default dict)) -}}
{{- $name := include "berth.fullname" . -}}
{{- $check := printf "%s-check" $name -}}
{{- /* Another name keeps the Pod out of the Service and the PodDisruptionBudget. */ -}}
{{- $labels := set (include "berth.labels" . | fromYaml) "app.kubernetes.io/name" "berth-check" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $check }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade,pre-rollback
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {{- include "berth.files" . | nindent 2 }}
# This line keeps the final newline of the last file above.
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $check }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade,pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  # Less than the five minutes for which Helm waits.
  activeDeadlineSeconds: 270
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        {{- merge $labels (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      {{- include "berth.podFields" . | nindent 6 }}
      {{- /* The release's own class may arrive only with this upgrade. */}}
      {{- if or .Values.priorityClassName (lookup "scheduling.k8s.io/v1" "PriorityClass" "" $name) }}
      priorityClassName: {{ .Values.priorityClassName | default $name | quote }}
      {{- end }}
      {{- /* Not the rules about other Pods, which could keep it off every node that has a replica. */}}
      {{- with (.Values.affinity).nodeAffinity }}
      affinity:
        nodeAffinity:
          {{- toYaml . | nindent 10 }}
      {{- end }}
      containers:
        - name: check
          {{- include "berth.containerFields" . | nindent 10 }}
          args:
            {{- include "berth.args" . | nindent 12 }}
            - --write-config-to=/dev/null
          env:
            {{- include "berth.env" . | nindent 12 }}
            {{- /* Not as the flag --check-for, which an older image would refuse. That one still checks what it can. */}}
            - {name: BERTH_CHECK_FOR, value: {{ .Capabilities.KubeVersion.Version | quote }}}
      volumes:
        {{- /* The replicas may hold the audit log's volume for themselves. */}}
        {{- include "berth.volumes" (list . $check (dict "emptyDir" dict)) | nindent 8 }}
{{- end }}
