# Generated from charts/berth by `make deploy`. Do not edit.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-gpu-pods
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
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
      expression: '["berth"]'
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
        (name == 'nvidia.com/gpu' || name == 'amd.com/gpu' || name.startsWith('deviceclass.resource.kubernetes.io/'))
        && quantity(string(amounts[name])).isGreaterThan(quantity('0'))))
        .filter(names, size(names) > 0)
    - name: wanted
      expression: >-
        size(variables.resources) > 0 ? string(variables.resources[0][0])
        : size(object.spec.?resourceClaims.orValue([])) > 0 ? 'devices in spec.resourceClaims'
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
  name: berth-gpu-pods
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: berth-gpu-pods
  validationActions: ["Deny"]
  matchResources:
    namespaceSelector:
      matchExpressions:
        # The API server sets this label, so a tenant cannot exempt a namespace by labelling it.
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system"]
