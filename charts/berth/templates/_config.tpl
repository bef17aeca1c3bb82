{{/* The KubeSchedulerConfiguration: .Values.config, with what the other values add to it. */}}
{{- define "berth.config" -}}
{{- $config := deepCopy (.Values.config | default dict) -}}
{{- $_ := merge $config (dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration") -}}
{{- $_ = set $config "profiles" ($config.profiles | default (list dict)) -}}
{{- include "berth.copyFirstProfile" (list $config .Values) -}}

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
  {{- $gpu := eq ($.Values.preset | default "") "gpu" -}}
  {{- if $.Values.capacityScheduling.enabled -}}
    {{- /* The preset keeps DefaultPreemption, unless it would go first and ignore args meant for CapacityScheduling. */ -}}
    {{- $tuned := false -}}
    {{- range $profile.pluginConfig -}}
      {{- $tuned = or $tuned (eq .name "CapacityScheduling") -}}
    {{- end -}}
    {{- $point := ternary "" "postFilter" (and $gpu (not $tuned)) -}}
    {{- include "berth.enablePlugin" (list $profile "CapacityScheduling" $point "DefaultPreemption") -}}
  {{- end -}}
  {{- if $gpu -}}
    {{- include "berth.gpuPreset" $profile -}}
  {{- end -}}
  {{- if has "FairShare" (include "berth.pluginsOf" $profile | fromJsonArray) -}}
    {{- $history := printf "%s/%s-fair-share" $.Release.Namespace (include "berth.fullname" $) -}}
    {{- include "berth.defaultArgs" (list $profile "FairShare" (dict "historyConfigMap" $history)) -}}
  {{- end -}}
  {{- if $.Values.nodePool -}}
    {{- include "berth.confineToPool" (list $profile $.Values.nodePool) -}}
  {{- end -}}
{{- end -}}
{{- include "berth.coschedulingArgs" (list $config .Values) -}}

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
Takes (profile, plugin, point, rival). Enables the plugin everywhere, in place of its rival at that point, if any.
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
  {{- if and $point (not (get $plugins $point)) -}}
    {{- $_ = set $plugins $point (dict "disabled" (list (dict "name" (index . 3)))) -}}
  {{- end -}}
  {{- $_ = set $profile "plugins" $plugins -}}
{{- end -}}
{{- end -}}

{{/* Takes a profile. Adds what examples/profiles/gpu-cluster.yaml has beyond gangs and quotas. */}}
{{- define "berth.gpuPreset" -}}
{{- include "berth.enablePlugin" (list . "Backfill" "") -}}
{{- include "berth.enablePlugin" (list . "FairShare" "") -}}
{{- if not (has "GpuPacking" (include "berth.pluginsOf" . | fromJsonArray)) -}}
  {{- include "berth.enablePlugin" (list . "GpuPacking" "") -}}
  {{- range .plugins.multiPoint.enabled -}}
    {{- if eq .name "GpuPacking" -}}
      {{- $_ := set . "weight" 2 -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $enabled := include "berth.pluginsOf" . | fromJsonArray -}}
{{- if has "Coscheduling" $enabled -}}
  {{- include "berth.defaultArgs" (list . "Coscheduling" (dict "brokenGangGraceSeconds" 600)) -}}
{{- end -}}
{{- if has "FairShare" $enabled -}}
  {{- include "berth.defaultArgs" (list . "FairShare" (dict "reclaimAfter" "8h")) -}}
{{- end -}}

{{- $balance := dict "name" "NodeResourcesBalancedAllocation" -}}
{{- $score := .plugins.score | default dict -}}
{{- if not (or (has $balance.name $enabled) (has $balance ($score.disabled | default list))) -}}
  {{- $_ := set .plugins "score" (set $score "disabled" (append ($score.disabled | default list) $balance)) -}}
{{- end -}}
{{- $weights := list (dict "name" "nvidia.com/gpu" "weight" 10) (dict "name" "cpu" "weight" 1) (dict "name" "memory" "weight" 1) -}}
{{- include "berth.defaultArgs" (list . "NodeResourcesFit" (dict "scoringStrategy" (dict "type" "MostAllocated" "resources" $weights))) -}}
{{- include "berth.defaultArgs" (list . "PodTopologySpread" (dict "defaultingType" "List" "defaultConstraints" list)) -}}
{{- end -}}

{{/* Takes (profile, plugin, args). The profile's own args win: maps are merged, and anything else is replaced. */}}
{{- define "berth.defaultArgs" -}}
{{- $profile := index . 0 -}}
{{- $plugin := index . 1 -}}
{{- $args := index . 2 -}}
{{- $found := false -}}
{{- range $profile.pluginConfig -}}
  {{- if eq .name $plugin -}}
    {{- $found = true -}}
    {{- $_ := set . "args" (mergeOverwrite $args (.args | default dict)) -}}
  {{- end -}}
{{- end -}}
{{- if not $found -}}
  {{- $_ := set $profile "pluginConfig" (append ($profile.pluginConfig | default list) (dict "name" $plugin "args" $args)) -}}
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

{{/* Takes a profile. A JSON list of the plugins that it enables by name. */}}
{{- define "berth.pluginsOf" -}}
{{- $names := list -}}
{{- range $point := .plugins -}}
  {{- range ($point).enabled -}}
    {{- $names = append $names .name -}}
  {{- end -}}
{{- end -}}
{{- toJson $names -}}
{{- end -}}

{{/* A JSON list of the plugins that any profile enables by name. Optional rights follow from it. */}}
{{- define "berth.enabledPlugins" -}}
{{- $names := list -}}
{{- range (include "berth.config" . | fromYaml).profiles -}}
  {{- $names = concat $names (include "berth.pluginsOf" . | fromJsonArray) -}}
{{- end -}}
{{- toJson $names -}}
{{- end -}}

{{/* The ConfigMaps that hold FairShare's history, as a JSON object of namespace to names. */}}
{{- define "berth.histories" -}}
{{- $histories := dict -}}
{{- range $profile := (include "berth.config" . | fromYaml).profiles -}}
  {{- range .pluginConfig -}}
    {{- if and (eq .name "FairShare") (has .name (include "berth.pluginsOf" $profile | fromJsonArray)) -}}
      {{- $history := toString .args.historyConfigMap -}}
      {{- if not (regexMatch "^[a-z0-9][-a-z0-9]*/[a-z0-9][-.a-z0-9]*$" $history) -}}
        {{- fail (printf "FairShare's historyConfigMap in profile %s must be NAMESPACE/NAME, not %q" $profile.schedulerName $history) -}}
      {{- end -}}
      {{- $_ := set $histories (dir $history) (append (get $histories (dir $history) | default list) (base $history) | uniq) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $histories -}}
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

{{/* The parts of those files that a running Berth does not reload, so that a change of them must replace the Pods. */}}
{{- define "berth.neverReloaded" -}}
{{- $config := include "berth.config" . | fromYaml -}}
{{- $policy := get (include "berth.files" . | fromYaml) "audit-policy.yaml" -}}
{{- toJson (list $config.leaderElection ($config.clientConnection).kubeconfig $config.enableProfiling $policy) -}}
{{- end -}}
