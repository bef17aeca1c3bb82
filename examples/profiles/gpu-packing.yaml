# Fills one GPU node before it starts on the next, so that whole nodes stay free for large Pods.
# Taint the GPU nodes too: packing also draws Pods that need no GPU to the fullest node.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      score:
        disabled:
          - name: NodeResourcesBalancedAllocation
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
            resources:
              - {name: nvidia.com/gpu, weight: 10}
              - {name: cpu, weight: 1}
              - {name: memory, weight: 1}
      # By default the Pods of a Deployment or Service are spread, which outvotes packing.
      - name: PodTopologySpread
        args:
          defaultingType: List
          defaultConstraints: []
