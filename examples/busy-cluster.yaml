# A full cluster of 32 GPUs that three teams share, for --snapshot. See docs/queue.md.
---
apiVersion: v1
kind: Node
metadata: {name: gpu-1, annotations: {berth/snapshot-time: "2026-03-02T12:00:00Z"}}
status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2}
status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-3}
status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-4}
status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: research, namespace: research, annotations: {berth/weight: "2"}}
spec: {max: {nvidia.com/gpu: 32}}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: vision, namespace: vision, annotations: {berth/parent: research}}
spec: {max: {nvidia.com/gpu: 24}}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: speech, namespace: speech, annotations: {berth/parent: research}}
spec: {min: {nvidia.com/gpu: 8}}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: product, namespace: product}
spec: {min: {nvidia.com/gpu: 8}, max: {nvidia.com/gpu: 8}}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: asr, namespace: speech}
spec: {minMember: 2}
---
apiVersion: v1
kind: Pod
metadata: {name: detect, namespace: vision, creationTimestamp: "2026-03-02T09:00:00Z"}
spec:
  schedulerName: berth
  nodeName: gpu-1
  activeDeadlineSeconds: 14400
  containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 8}}}]
status: {phase: Running, startTime: "2026-03-02T09:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata: {name: segment, namespace: vision, creationTimestamp: "2026-03-02T10:00:00Z"}
spec:
  schedulerName: berth
  nodeName: gpu-2
  activeDeadlineSeconds: 14400
  containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 8}}}]
status: {phase: Running, startTime: "2026-03-02T10:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata: {name: serve, namespace: product, creationTimestamp: "2026-03-02T06:00:00Z"}
spec:
  schedulerName: berth
  nodeName: gpu-3
  containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 8}}}]
status: {phase: Running, startTime: "2026-03-02T06:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata: {name: notebook, namespace: default, creationTimestamp: "2026-03-02T08:00:00Z"}
spec:
  schedulerName: berth
  nodeName: gpu-4
  activeDeadlineSeconds: 43200
  containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 8}}}]
status: {phase: Running, startTime: "2026-03-02T08:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata: {name: asr-0, namespace: speech, creationTimestamp: "2026-03-02T10:30:00Z", labels: {scheduling.x-k8s.io/pod-group: asr}}
spec:
  schedulerName: berth
  activeDeadlineSeconds: 10800
  containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: asr-1, namespace: speech, creationTimestamp: "2026-03-02T10:30:00Z", labels: {scheduling.x-k8s.io/pod-group: asr}}
spec:
  schedulerName: berth
  activeDeadlineSeconds: 10800
  containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: eval, namespace: vision, creationTimestamp: "2026-03-02T11:20:00Z"}
spec:
  schedulerName: berth
  activeDeadlineSeconds: 3600
  containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 4}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: track, namespace: vision, creationTimestamp: "2026-03-02T11:00:00Z"}
spec:
  schedulerName: berth
  activeDeadlineSeconds: 21600
  containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: rank, namespace: product, creationTimestamp: "2026-03-02T11:30:00Z"}
spec:
  schedulerName: berth
  activeDeadlineSeconds: 7200
  containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: sweep, namespace: speech, creationTimestamp: "2026-03-02T11:45:00Z"}
spec:
  schedulerName: berth
  activeDeadlineSeconds: 3600
  schedulingGates: [{name: example.com/approval}]
  containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: berth-fair-share, namespace: kube-system}
data:
  usage.json: '{"version": 1, "time": 1772452800, "namespaces": {"vision": {"nvidia.com/gpu": 12}, "speech": {"nvidia.com/gpu": 2}, "product": {"nvidia.com/gpu": 8}}}'
