# kubectl apply -k deploy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crds.yaml # Leave this out if scheduler-plugins already defines PodGroup and ElasticQuota.
  - berth.yaml
  # - admission-policy.yaml # Makes Pods that ask for GPUs go through Berth. See docs/security.md.
# Outside kind, push the image and name it here:
# images:
#   - {name: localhost/berth, newName: registry.example.com/berth}
