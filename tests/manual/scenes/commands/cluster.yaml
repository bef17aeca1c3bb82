apiVersion: v1
kind: Node
metadata: {name: web-1}
status: {allocatable: {cpu: 4500m, memory: 16Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: web-2}
status: {allocatable: {cpu: 4500m, memory: 16Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: spot-1}
status: {allocatable: {cpu: 2500m, memory: 8Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2}
spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
status: {allocatable: {cpu: 64, memory: 512Gi, pods: 110, nvidia.com/gpu: 8}}
