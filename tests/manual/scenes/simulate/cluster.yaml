apiVersion: v1
kind: Node
metadata: {name: gpu-1, labels: {rack: r1}}
status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2, labels: {rack: r1}}
status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-3, labels: {rack: r2}}
status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-4, labels: {rack: r2}}
status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: train, annotations: {berth/topology-key: rack}}
spec: {minMember: 2}
---
apiVersion: v1
kind: Pod
metadata:
  name: train-0
  labels: {scheduling.x-k8s.io/pod-group: train}
  ownerReferences: [{kind: Job, name: train, controller: true}]
spec:
  schedulerName: berth
  nodeName: gpu-1
  containers: [{name: main, image: app, resources: {limits: {cpu: 8, nvidia.com/gpu: 8}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: train-1
  labels: {scheduling.x-k8s.io/pod-group: train}
  ownerReferences: [{kind: Job, name: train, controller: true}]
spec:
  schedulerName: berth
  nodeName: gpu-2
  containers: [{name: main, image: app, resources: {limits: {cpu: 8, nvidia.com/gpu: 8}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-0
spec:
  schedulerName: berth
  nodeName: gpu-3
  containers: [{name: main, image: app, resources: {limits: {cpu: 16, nvidia.com/gpu: 8}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-1
spec:
  schedulerName: berth
  nodeName: gpu-4
  containers: [{name: main, image: app, resources: {limits: {cpu: 8, nvidia.com/gpu: 8}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web-1
  labels: {app: web}
  ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]
spec:
  schedulerName: berth
  nodeName: gpu-1
  containers: [{name: main, image: app, resources: {limits: {cpu: 1}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
