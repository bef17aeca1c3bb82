"""HTTP services that filter, score, preempt and bind beside the plugins, by kube-scheduler's protocol."""
