apiVersion: v1
kind: Node
metadata: {name: gpu-1}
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
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: train}
spec: {minMember: 3}
---
apiVersion: v1
kind: Pod
metadata:
  name: train-0
  labels: {scheduling.x-k8s.io/pod-group: train}
spec:
  schedulerName: berth
  nodeName: gpu-1
  containers: [{name: main, image: app, resources: {limits: {cpu: 1, nvidia.com/gpu: 8}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: train-1
  labels: {scheduling.x-k8s.io/pod-group: train}
spec:
  schedulerName: berth
  nodeName: gpu-2
  containers: [{name: main, image: app, resources: {limits: {cpu: 1, nvidia.com/gpu: 8}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: etl
spec:
  schedulerName: berth
  nodeName: gpu-3
  containers: [{name: main, image: app, resources: {limits: {cpu: 64}}}]
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: research, namespace: research}
spec: {min: {nvidia.com/gpu: 16}}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: vision, namespace: vision}
spec: {min: {nvidia.com/gpu: 16}}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: berth}
spec: {holderIdentity: replica-1, leaseDurationSeconds: 15, renewTime: "2026-01-01T12:00:00.000000Z"}
