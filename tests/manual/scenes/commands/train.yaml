apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: train}
spec: {minMembers: 2}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 2
  template:
    metadata: {labels: {scheduling.x-k8s.io/pod-group: train}}
    spec:
      restartPolicy: Never
      containers: [{name: main, image: app, resources: {limits: {cpu: 8, nvidia.com/gpu: 0.5}}}]
