# Four PyTorch workers that start together or not at all.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: train
spec:
  minMember: 4
---
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completions: 4
  parallelism: 4
  completionMode: Indexed
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: train
    spec:
      schedulerName: berth
      subdomain: train
      restartPolicy: Never
      containers:
        - name: worker
          image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
          command:
            - torchrun
            - --nnodes=4
            - --node-rank=$(JOB_COMPLETION_INDEX)
            - --master-addr=train-0.train
            - --no-python
            - python
            - -c
            - import torch.distributed as d; d.init_process_group(); print(d.get_rank(), "of", d.get_world_size())
          resources:
            limits:
              nvidia.com/gpu: 1
