apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: tune}
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          schedulerName: berth
          tolerations: [{key: nvidia.com/gpu, operator: Exists}]
          containers: [{name: main, image: app, resources: {limits: {cpu: 8, nvidia.com/gpu: 2}}}]
    Worker:
      replicas: 2
      template:
        spec:
          schedulerName: berth
          tolerations: [{key: nvidia.com/gpu, operator: Exists}]
          containers: [{name: main, image: app, resources: {limits: {cpu: 8, nvidia.com/gpu: 2}}}]
