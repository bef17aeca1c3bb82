#!/bin/sh
# Builds the image, installs Berth in the kind cluster "berth" (made if need be), and checks that it places a Pod.
set -eu
cd "$(dirname "$0")/.."

cluster=berth
image=$(sed -n 's/^ *image: "\(.*\)"$/\1/p' deploy/berth.yaml)

refuse() {
  echo "make kind: $1" >&2
  echo "Without containers, 'make demo' runs Berth against a real API server." >&2
  exit 1
}

# Never the current context, which may be a cluster that matters.
kube() {
  kubectl --context "kind-$cluster" "$@"
}

if docker info >/dev/null 2>&1; then
  engine=docker
elif podman info >/dev/null 2>&1; then
  engine=podman
  export KIND_EXPERIMENTAL_PROVIDER=podman
else
  refuse "no container engine answers, and kind needs one. Start Docker or Podman."
fi
for tool in kind kubectl; do
  command -v "$tool" >/dev/null || refuse "$tool is not on PATH. See https://kubernetes.io/docs/tasks/tools/"
done

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

"$engine" build --tag "$image" .
"$engine" save --output "$folder/image.tar" "$image"
if kind get clusters | grep -qx "$cluster"; then
  kind export kubeconfig --name "$cluster"
else
  kind create cluster --name "$cluster" --config deploy/kind.yaml --wait 3m
fi
kind load image-archive --name "$cluster" "$folder/image.tar"

installed=$(kube -n berth-system get deployment berth --ignore-not-found -o name)
kube apply -k deploy
if [ -n "$installed" ]; then
  kube -n berth-system rollout restart deployment/berth # The tag is the same, so nothing else brings in the new image.
fi
if ! kube -n berth-system rollout status deployment/berth --timeout=3m; then
  kube -n berth-system describe pods >&2
  kube -n berth-system logs --selector app.kubernetes.io/name=berth --tail=50 >&2
  exit 1
fi

check=$(kube -n default create -o name -f - <<'POD'
apiVersion: v1
kind: Pod
metadata: {generateName: berth-check-}
spec:
  schedulerName: berth
  containers: [{name: pause, image: "registry.k8s.io/pause:3.10"}]
POD
)
if ! kube -n default wait "$check" --for=condition=PodScheduled --timeout=1m; then
  kube -n default describe "$check" >&2
  exit 1
fi
echo "Berth placed $check on $(kube -n default get "$check" -o jsonpath='{.spec.nodeName}')."
kube -n default delete "$check" --wait=false >/dev/null

echo "Next: kubectl --context kind-$cluster apply -f deploy/example.yaml"
echo "To remove it all: kind delete cluster --name $cluster"
