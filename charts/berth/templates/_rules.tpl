{{/* The rules of the ClusterRole. */}}
{{- define "berth.rules" -}}
{{- $plugins := include "berth.enabledPlugins" . | fromJsonArray -}}
{{- $histories := include "berth.histories" . | fromJson }}
  # What a decision depends on.
  - apiGroups: [""]
    resources: [namespaces, nodes, replicationcontrollers, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Binding, reporting and, with delete, preemption.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Volumes.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  # Devices. Allocating needs resourceclaims/binding from Kubernetes 1.36.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding, resourceclaims/status]
    verbs: [patch, update]
  {{- /* The next two gates come on when the cluster is upgraded, which renders no chart anew. */}}
  {{- if ne (toString (.Values.featureGates).DRAExtendedResource) "false" }}
  # The claims that stand for a Pod's extended resources, which the Pod owns. In use from Kubernetes 1.36.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [pods/finalizers]
    verbs: [update]
  {{- end }}
  {{- if ne (toString (.Values.featureGates).DRADeviceTaints) "false" }}
  # Device taints. In use from Kubernetes 1.36.
  - apiGroups: [resource.k8s.io]
    resources: [devicetaintrules]
    verbs: [list, watch]
  {{- end }}
  {{- range $plugin, $resource := dict "Coscheduling" "podgroups" "CapacityScheduling" "elasticquotas" }}
  {{- if has $plugin $plugins }}
  # {{ $plugin }}.
  - apiGroups: [scheduling.x-k8s.io]
    resources: [{{ $resource }}]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [{{ $resource }}/status]
    verbs: [patch]
  {{- end }}
  {{- end }}
  {{- if has "Coscheduling" $plugins }}
  # Kubernetes' own PodGroups, from 1.36.
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  {{- end }}
  {{- if include "berth.replacesVolcano" . }}
  # In place of Volcano's scheduler. Its PodGroup has no status subresource, and names a PriorityClass.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch, patch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues/status]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  {{- end }}
  {{- if has "Backfill" $plugins }}
  # Backfill reads time limits.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  {{- end }}
  {{- if has "Defragment" $plugins }}
  # Defragment.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
  {{- if and (has "FairShare" $plugins) (not (has "CapacityScheduling" $plugins)) }}
  # FairShare's teams.
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas]
    verbs: [list, watch]
  {{- end }}
  {{- range $names := $histories }}
  # FairShare watches its history by name, at cluster scope.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: {{ toJson $names }}
    verbs: [list, watch]
  {{- end }}
  {{- if has "LoadAware" $plugins }}
  # LoadAware.
  - apiGroups: [metrics.k8s.io]
    resources: [nodes]
    verbs: [list]
  {{- end }}
  # Checking who calls the secure port.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- with .Values.rbac.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/* A shadow's: what those rules, rbac.extraRules included, have of get, list and watch. */}}
{{- define "berth.rulesToRead" -}}
{{- $rules := list -}}
{{- range $rule := include "berth.rules" . | fromYamlArray -}}
  {{- $verbs := list -}}
  {{- range list "get" "list" "watch" -}}
    {{- if or (has . $rule.verbs) (has "*" $rule.verbs) -}}
      {{- $verbs = append $verbs . -}}
    {{- end -}}
  {{- end -}}
  {{- if $verbs -}}
    {{- $rules = append $rules (set $rule "verbs" $verbs) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $rules -}}
{{- end -}}
