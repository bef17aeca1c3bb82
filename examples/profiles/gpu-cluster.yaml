# A GPU cluster that teams share: gangs, quotas, backfill and fair share, with GPUs packed. See docs/gpu-cluster.md.
# The chart's `preset: gpu` renders the same profile.
# Taint the GPU nodes too: packing also draws Pods that need no GPU to the fullest node.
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
