# A workload for Berth. Only schedulerName sets it apart from any other.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-example
spec:
  replicas: 4
  selector:
    matchLabels:
      app: berth-example
  template:
    metadata:
      labels:
        app: berth-example
    spec:
      schedulerName: berth
      containers:
        - name: pause
          image: registry.k8s.io/pause:3.10
          resources:
            requests:
              cpu: 10m
              memory: 16Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65535
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
