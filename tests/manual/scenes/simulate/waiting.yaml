apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: big, annotations: {berth/topology-key: rack}}
spec: {minMember: 3}
---
apiVersion: batch/v1
kind: Job
metadata: {name: big}
spec:
  parallelism: 3
  template:
    metadata: {labels: {scheduling.x-k8s.io/pod-group: big}}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers: [{name: main, image: app, resources: {limits: {cpu: 8, nvidia.com/gpu: 8}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: wide
spec:
  schedulerName: berth
  containers: [{name: main, image: app, resources: {limits: {cpu: 8, nvidia.com/gpu: 16}}}]
