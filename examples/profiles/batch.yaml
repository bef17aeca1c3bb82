# Gangs and quotas, on nodes that are filled one after another.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled:
          - name: Coscheduling
          - name: CapacityScheduling
      queueSort:
        disabled:
          - name: PrioritySort
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
      - name: PodTopologySpread
        args:
          defaultingType: List
          defaultConstraints: []
