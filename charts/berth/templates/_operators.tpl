{{/* Takes (config, values). Adds a copy of the first profile under each of extraSchedulerNames that no profile has. */}}
{{- define "berth.copyFirstProfile" -}}
{{- $config := index . 0 -}}
{{- $values := index . 1 -}}
{{- $taken := list -}}
{{- range $config.profiles -}}
  {{- $taken = append $taken (.schedulerName | default $values.schedulerName) -}}
{{- end -}}
{{- range $name := $values.extraSchedulerNames | default list | uniq -}}
  {{- if not (has $name $taken) -}}
    {{- $copy := set (deepCopy (first $config.profiles)) "schedulerName" $name -}}
    {{- $_ := set $config "profiles" (append $config.profiles $copy) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes (config, values). Gives the args among the values of coscheduling to each profile that has the plugin. */}}
{{- define "berth.coschedulingArgs" -}}
{{- $args := dict -}}
{{- range $key, $value := omit (index . 1).coscheduling "enabled" -}}
  {{- if $value -}}
    {{- $_ := set $args $key $value -}}
  {{- end -}}
{{- end -}}
{{- $unused := $args -}}
{{- range (index . 0).profiles -}}
  {{- if and $args (has "Coscheduling" (include "berth.pluginsOf" . | fromJsonArray)) -}}
    {{- include "berth.defaultArgs" (list . "Coscheduling" (deepCopy $args)) -}}
    {{- $unused = dict -}}
  {{- end -}}
{{- end -}}
{{- range $key, $_ := $unused -}}
  {{- fail (printf "coscheduling.%s needs the plugin Coscheduling, which no profile has: set coscheduling.enabled" $key) -}}
{{- end -}}
{{- end -}}

{{/* Not empty if any profile replaces Volcano. */}}
{{- define "berth.replacesVolcano" -}}
{{- range $profile := (include "berth.config" . | fromYaml).profiles -}}
  {{- range .pluginConfig -}}
    {{- if and (eq .name "Coscheduling") (.args).replaceVolcano (has .name (include "berth.pluginsOf" $profile | fromJsonArray)) -}}
      true
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}
