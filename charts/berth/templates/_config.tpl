{{/* The KubeSchedulerConfiguration: .Values.config, with what the other values add to it. */}}
{{- define "berth.config" -}}
{{- $config := deepCopy (.Values.config | default dict) -}}
{{- $_ := merge $config (dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration") -}}
{{- $_ = set $config "profiles" ($config.profiles | default (list dict)) -}}

{{- $names := list -}}
{{- range $profile := $config.profiles -}}
  {{- $_ = set $profile "schedulerName" ($profile.schedulerName | default $.Values.schedulerName) -}}
  {{- if has $profile.schedulerName $names -}}
    {{- fail (printf "config.profiles has two profiles named %s: give each its own schedulerName" $profile.schedulerName) -}}
  {{- end -}}
  {{- $names = append $names $profile.schedulerName -}}
  {{- if $.Values.coscheduling.enabled -}}
    {{- include "berth.enablePlugin" (list $profile "Coscheduling" "queueSort" "PrioritySort") -}}
  {{- end -}}
  {{- if $.Values.capacityScheduling.enabled -}}
    {{- include "berth.enablePlugin" (list $profile "CapacityScheduling" "postFilter" "DefaultPreemption") -}}
  {{- end -}}
  {{- if $.Values.nodePool -}}
    {{- include "berth.confineToPool" (list $profile $.Values.nodePool) -}}
  {{- end -}}
{{- end -}}

{{- $election := $config.leaderElection | default dict -}}
{{- if not (dig "leaderElect" true $election) -}}
  {{- fail "config.leaderElection.leaderElect cannot be false: even with one replica, two run during a rollout, and both would fill the same room" -}}
{{- end -}}
{{- $lease := dict "leaderElect" true "resourceName" (first $names) "resourceNamespace" .Release.Namespace -}}
{{- if has "default-scheduler" $names -}}
  {{- /* Only one process may answer to this name, so compete for kube-scheduler's own Lease. */ -}}
  {{- $lease = dict "leaderElect" true "resourceName" "kube-scheduler" "resourceNamespace" "kube-system" -}}
{{- end -}}
{{- $_ = set $config "leaderElection" (merge $election $lease) -}}
{{- toYaml $config -}}
{{- end -}}

{{/*
Takes (profile, plugin, point, rival). Enables the plugin everywhere, in place of its rival at that point.
A profile that names the plugin under multiPoint, or sets that point, keeps its own word.
*/}}
{{- define "berth.enablePlugin" -}}
{{- $profile := index . 0 -}}
{{- $plugin := index . 1 -}}
{{- $point := index . 2 -}}
{{- $plugins := $profile.plugins | default dict -}}
{{- $multiPoint := $plugins.multiPoint | default dict -}}
{{- $enabled := $multiPoint.enabled | default list -}}
{{- $named := list -}}
{{- range concat $enabled ($multiPoint.disabled | default list) -}}
  {{- $named = append $named .name -}}
{{- end -}}
{{- if not (has $plugin $named) -}}
  {{- $_ := set $multiPoint "enabled" (append $enabled (dict "name" $plugin)) -}}
  {{- $_ = set $plugins "multiPoint" $multiPoint -}}
  {{- if not (get $plugins $point) -}}
    {{- $_ = set $plugins $point (dict "disabled" (list (dict "name" (index . 3)))) -}}
  {{- end -}}
  {{- $_ = set $profile "plugins" $plugins -}}
{{- end -}}
{{- end -}}

{{/* Takes (profile, labels). Gives NodeAffinity an addedAffinity that requires the labels. */}}
{{- define "berth.confineToPool" -}}
{{- $profile := index . 0 -}}
{{- range $profile.pluginConfig -}}
  {{- if eq .name "NodeAffinity" -}}
    {{- fail (printf "nodePool and the NodeAffinity args of profile %s both set addedAffinity: use one of them" $profile.schedulerName) -}}
  {{- end -}}
{{- end -}}
{{- $expressions := list -}}
{{- range $key, $value := index . 1 -}}
  {{- $expressions = append $expressions (dict "key" $key "operator" "In" "values" (list $value)) -}}
{{- end -}}
{{- $required := dict "nodeSelectorTerms" (list (dict "matchExpressions" $expressions)) -}}
{{- $args := dict "addedAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" $required) -}}
{{- $_ := set $profile "pluginConfig" (append ($profile.pluginConfig | default list) (dict "name" "NodeAffinity" "args" $args)) -}}
{{- end -}}

{{/* A JSON list of the plugins that any profile enables by name. Optional rights follow from it. */}}
{{- define "berth.enabledPlugins" -}}
{{- $names := list -}}
{{- range (include "berth.config" . | fromYaml).profiles -}}
  {{- range $point := .plugins -}}
    {{- range ($point).enabled -}}
      {{- $names = append $names .name -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $names -}}
{{- end -}}

{{/* The files of the release's ConfigMap. */}}
{{- define "berth.files" -}}
{{- $files := dict "config.yaml" (printf "%s\n" (include "berth.config" .)) -}}
{{- if and .Values.audit.enabled .Values.audit.rules -}}
  {{- $_ := set $files "audit-policy.yaml" (dict "apiVersion" "audit.k8s.io/v1" "kind" "Policy" "rules" .Values.audit.rules | toYaml) -}}
{{- end -}}
{{- range $module, $source := .Values.plugins.files -}}
  {{- $_ := set $files (printf "%s.py" $module) $source -}}
{{- end -}}
{{- toYaml $files -}}
{{- end -}}
