{{- if and (.Values.admissionPolicy).enabled (not (.Values.shadow).enabled) -}}
{{- /* `helm upgrade --reuse-values` from a chart without these values brings none of their defaults. */ -}}
{{- $values := .Values.admissionPolicy -}}
{{- $resources := dig "resourceNames" (list "nvidia.com/gpu" "amd.com/gpu") $values -}}
{{- $claims := dig "resourceClaims" true $values -}}
{{- $exempt := dig "exemptNamespaces" (list "kube-system") $values -}}
{{- $actions := dig "validationActions" (list "Deny") $values -}}
{{- if not (or $resources $claims) -}}
  {{- fail "admissionPolicy would cover no Pod: give it resourceNames, or turn resourceClaims on" -}}
{{- end -}}
{{- if and (has "Deny" $actions) (has "Warn" $actions) -}}
  {{- fail "admissionPolicy.validationActions cannot have both Deny and Warn: the API server refuses that" -}}
{{- end -}}

{{- $tests := list -}}
{{- range concat $resources (ternary (list "deviceclass.resource.kubernetes.io/*") list $claims) -}}
  {{- $tests = append $tests (ternary (printf "name.startsWith('%s')" (trimSuffix "*" .)) (printf "name == '%s'" .) (hasSuffix "*" .)) -}}
{{- end -}}
{{- $schedulers := list -}}
{{- range (include "berth.config" . | fromYaml).profiles -}}
  {{- $schedulers = append $schedulers .schedulerName -}}
{{- end -}}
{{- $schedulers = concat $schedulers ($values.extraSchedulerNames | default list) | uniq -}}
{{- $name := printf "%s-gpu-pods" (include "berth.fullname" .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # An update can change neither the scheduler, the node nor the devices, and older Pods must still lose finalizers.
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
  matchConditions:
    # A static Pod runs whether or not its mirror is admitted, and Berth must see it to count its GPUs.
    # Anyone can write the annotation, so the caller must be a node too.
    - name: not-a-mirror-pod
      expression: >-
        !('system:nodes' in request.userInfo.?groups.orValue([])
        && 'kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({}))
  variables:
    - name: schedulers
      expression: {{ toJson $schedulers | squote }}
    - name: containers
      expression: dyn(object.spec.containers + object.spec.?initContainers.orValue([]))
    - name: amounts
      expression: >-
        variables.containers.map(each, each.?resources.?requests.orValue({}))
        + variables.containers.map(each, each.?resources.?limits.orValue({}))
    # Many charts write a limit of 0 for a Pod that needs no GPU.
    - name: resources
      expression: >-
        variables.amounts.map(amounts, amounts.filter(name,
        ({{ join " || " $tests }})
        && quantity(string(amounts[name])).isGreaterThan(quantity('0'))))
        .filter(names, size(names) > 0)
    - name: wanted
      expression: >-
        size(variables.resources) > 0 ? string(variables.resources[0][0])
        {{- if $claims }}
        : size(object.spec.?resourceClaims.orValue([])) > 0 ? 'devices in spec.resourceClaims'
        {{- end }}
        : ''
  validations:
    - expression: variables.wanted == '' || object.spec.?nodeName.orValue('') == ''
      reason: Forbidden
      messageExpression: >-
        'a Pod that asks for ' + variables.wanted + ' must wait its turn, so it may not set spec.nodeName: '
        + 'choose the node with spec.nodeSelector, and set spec.schedulerName to ' + variables.schedulers.join(' or ')
    - expression: variables.wanted == '' || object.spec.schedulerName in variables.schedulers
      reason: Forbidden
      messageExpression: >-
        'a Pod that asks for ' + variables.wanted + ' must wait its turn: set spec.schedulerName to '
        + variables.schedulers.join(' or ') + ', not ' + object.spec.schedulerName
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: {{ toJson $actions }}
  {{- with $exempt }}
  matchResources:
    namespaceSelector:
      matchExpressions:
        # The API server sets this label, so a tenant cannot exempt a namespace by labelling it.
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ toJson . }}
  {{- end }}
{{- end }}
