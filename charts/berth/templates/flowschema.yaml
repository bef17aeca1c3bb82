{{- if and (dig "enabled" .Values.rbac.create (.Values.flowSchema | default dict)) (not (.Values.shadow).enabled) -}}
{{- $name := include "berth.fullname" . -}}
# Outside kube-system, a renewal of the Lease would otherwise queue behind Berth's own Bindings.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}-lease
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration:
    name: leader-election
  # The lowest number wins. The built-in schema for all ServiceAccounts has 9000.
  matchingPrecedence: 250
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [{{ (include "berth.config" . | fromYaml).leaderElection.resourceNamespace | quote }}]
{{- end }}
