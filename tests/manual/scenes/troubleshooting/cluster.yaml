apiVersion: v1
kind: Node
metadata: {name: web-1, labels: {kubernetes.io/hostname: web-1, disk: hdd}}
status: {allocatable: {cpu: '8', memory: 16Gi, pods: '110'}}
---
apiVersion: v1
kind: Node
metadata: {name: web-2, labels: {kubernetes.io/hostname: web-2, disk: hdd}}
status: {allocatable: {cpu: '8', memory: 16Gi, pods: '110'}}
---
apiVersion: v1
kind: Node
metadata: {name: spot-1, labels: {kubernetes.io/hostname: spot-1, disk: ssd}}
spec: {taints: [{key: spot, value: 'true', effect: PreferNoSchedule}]}
status: {allocatable: {cpu: '4', memory: 16Gi, pods: '110'}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-1, labels: {kubernetes.io/hostname: gpu-1}}
spec: {taints: [{key: dedicated, value: gpu, effect: NoSchedule}]}
status: {allocatable: {cpu: '16', memory: 16Gi, pods: '110', nvidia.com/gpu: '4'}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2, labels: {kubernetes.io/hostname: gpu-2}}
spec: {taints: [{key: dedicated, value: gpu, effect: NoSchedule}]}
status: {allocatable: {cpu: '16', memory: 16Gi, pods: '110', nvidia.com/gpu: '4'}}
---
apiVersion: v1
kind: Pod
metadata: {name: db, namespace: default, uid: db, resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {schedulerName: berth, containers: [{name: main, resources: {requests: {cpu: '2'}}}], nodeName: spot-1}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: default, uid: web, resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {schedulerName: berth, containers: [{name: main, resources: {requests: {cpu: '2'}}}], nodeName: web-1}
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
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: berth, namespace: berth-system}
spec: {holderIdentity: berth-7c9d-x2k, leaseDurationSeconds: 15, renewTime: '2026-01-01T00:12:00Z'}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: example.com/disk
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: default, annotations: {volume.kubernetes.io/selected-node: web-1}, uid: data, resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: report, namespace: default, uid: report, resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {schedulerName: berth, containers: [{name: main, resources: {requests: {cpu: '3'}}}], nodeSelector: {disk: ssd}}
status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}
---
apiVersion: v1
kind: Pod
metadata: {name: typo, namespace: default, uid: typo, resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {schedulerName: breth, containers: [{name: main}]}
---
apiVersion: v1
kind: Pod
metadata: {name: held, namespace: default, uid: held, resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {schedulerName: berth, containers: [{name: main}], schedulingGates: [{name: example.com/quota}]}
---
apiVersion: v1
kind: Pod
metadata: {name: store, namespace: default, uid: store, resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {schedulerName: berth, containers: [{name: main}], volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: large, namespace: default, uid: large, resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {schedulerName: berth, containers: [{name: main, resources: {requests: {nvidia.com/gpu: '4'}, limits: {nvidia.com/gpu: '4'}}}], tolerations: [{key: dedicated, operator: Exists}]}
status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}
---
apiVersion: v1
kind: Pod
metadata: {name: cache, namespace: default, uid: cache, resourceVersion: '1', creationTimestamp: '2026-01-01T00:00:00Z'}
spec: {schedulerName: berth, containers: [{name: main, resources: {requests: {cpu: '1'}}}], affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: disk, operator: In, values: [ssd]}]}}]}}}
