apiVersion: v1
kind: Node
metadata: {name: gpu-0, labels: {kubernetes.io/hostname: gpu-0}}
status: {allocatable: {cpu: '4', memory: 16Gi, pods: '110', nvidia.com/gpu: '4'}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-1, labels: {kubernetes.io/hostname: gpu-1}}
status: {allocatable: {cpu: '4', memory: 16Gi, pods: '110', nvidia.com/gpu: '4'}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2, labels: {kubernetes.io/hostname: gpu-2}}
status: {allocatable: {cpu: '4', memory: 16Gi, pods: '110', nvidia.com/gpu: '4'}}
---
apiVersion: v1
kind: Pod
metadata: {name: notebook-0, namespace: default, uid: notebook-0, resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {schedulerName: berth, containers: [{name: main, resources: {requests: {nvidia.com/gpu: '1'}, limits: {nvidia.com/gpu: '1'}}}], nodeName: gpu-0}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: notebook-1, namespace: default, uid: notebook-1, resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {schedulerName: berth, containers: [{name: main, resources: {requests: {nvidia.com/gpu: '1'}, limits: {nvidia.com/gpu: '1'}}}], nodeName: gpu-1}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: notebook-2, namespace: default, uid: notebook-2, resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {schedulerName: berth, containers: [{name: main, resources: {requests: {nvidia.com/gpu: '1'}, limits: {nvidia.com/gpu: '1'}}}], nodeName: gpu-2}
status: {phase: Running}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: train, namespace: default}
spec: {minMember: 3}
---
apiVersion: v1
kind: Pod
metadata: {name: train-0, namespace: default, labels: {scheduling.x-k8s.io/pod-group: train}, uid: train-0, resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {schedulerName: berth, containers: [{name: main, resources: {requests: {nvidia.com/gpu: '4'}, limits: {nvidia.com/gpu: '4'}}}]}
status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}
---
apiVersion: v1
kind: Pod
metadata: {name: train-1, namespace: default, labels: {scheduling.x-k8s.io/pod-group: train}, uid: train-1, resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {schedulerName: berth, containers: [{name: main, resources: {requests: {nvidia.com/gpu: '4'}, limits: {nvidia.com/gpu: '4'}}}]}
status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}
---
apiVersion: v1
kind: Pod
metadata: {name: train-2, namespace: default, labels: {scheduling.x-k8s.io/pod-group: train}, uid: train-2, resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {schedulerName: berth, containers: [{name: main, resources: {requests: {nvidia.com/gpu: '4'}, limits: {nvidia.com/gpu: '4'}}}]}
status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}
