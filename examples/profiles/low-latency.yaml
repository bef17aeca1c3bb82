# For Pods that must start soon: a node that has the image wins, and a failed Pod is retried within a second.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      score:
        enabled:
          - {name: ImageLocality, weight: 10}
podInitialBackoffSeconds: 1
podMaxBackoffSeconds: 1
