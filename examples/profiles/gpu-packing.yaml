# Places each Pod where it strands the fewest GPUs, by the mix of Pods that the cluster runs. See docs/packing.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled:
          - {name: GpuPacking, weight: 2}
      score:
        disabled:
          - name: NodeResourcesBalancedAllocation
    pluginConfig:
      # Among the nodes that GpuPacking likes equally, and where there are no GPUs, the fullest wins.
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
