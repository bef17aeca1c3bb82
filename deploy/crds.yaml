# Generated from scheduler/sandbox/crds by `make deploy`. Do not edit.
# The same API as kubernetes-sigs/scheduler-plugins defines, so either definition serves both.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: elasticquotas.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names:
    kind: ElasticQuota
    plural: elasticquotas
    shortNames: [eq, eqs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Used, type: string, jsonPath: .status.used}
        - {name: Min, type: string, jsonPath: .spec.min}
        - {name: Max, type: string, jsonPath: .spec.max}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: A namespace's share of the cluster, which it may exceed while others leave theirs idle.
          properties:
            spec:
              type: object
              properties:
                min:
                  description: What the namespace is promised, and may take back from borrowers.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                max:
                  description: The most that the namespace's Pods may request, borrowed room included.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
            status:
              type: object
              properties:
                used:
                  description: What the namespace's Pods hold now.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
---
# The same API as kubernetes-sigs/scheduler-plugins defines, so either definition serves both.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names:
    kind: PodGroup
    plural: podgroups
    shortNames: [pg, pgs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Topology, type: string, jsonPath: .metadata.annotations.berth/topology-key, priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Pods that start together or not at all. A Pod joins by the label scheduling.x-k8s.io/pod-group.
          properties:
            spec:
              type: object
              properties:
                minMember:
                  description: No member is bound until this many can be.
                  type: integer
                  format: int32
                  minimum: 1
                minResources:
                  description: No member is bound until the cluster has this much room for the group.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                scheduleTimeoutSeconds:
                  description: How long members that have room may wait for the others before they give it back.
                  type: integer
                  format: int32
            status:
              type: object
              properties:
                phase:
                  description: How far the group has come.
                  type: string
                running:
                  description: Members in the phase Running.
                  type: integer
                  format: int32
                succeeded:
                  description: Members in the phase Succeeded.
                  type: integer
                  format: int32
                failed:
                  description: Members in the phase Failed.
                  type: integer
                  format: int32
                occupiedBy:
                  description: The workload that owns the members.
                  type: string
                scheduleStartTime:
                  description: When scheduling of the group began.
                  type: string
                  format: date-time
