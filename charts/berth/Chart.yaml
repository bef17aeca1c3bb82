apiVersion: v2
name: berth
description: A second Kubernetes scheduler for a shared GPU cluster
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
keywords: [scheduler, batch, gpu]
