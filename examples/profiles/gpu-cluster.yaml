# A GPU cluster that teams share: gangs, quotas, backfill and fair share, with GPUs packed. See docs/gpu-cluster.md.
# The chart's `preset: gpu` renders the same profile.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled:
          - name: Coscheduling
          - name: CapacityScheduling
          - name: Backfill
          - name: FairShare
          - {name: GpuPacking, weight: 2}
      queueSort:
        disabled:
          - name: PrioritySort
      score:
        disabled:
          - name: NodeResourcesBalancedAllocation
    pluginConfig:
      # The survivors of a broken gang hold GPUs and do no work.
      - name: Coscheduling
        args:
          brokenGangGraceSeconds: 600
      # A team below its share gets the next room that frees, which mostly saves evicting a job that has run for days.
      # If your jobs write checkpoints, lower this.
      - name: FairShare
        args:
          reclaimAfter: 8h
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
