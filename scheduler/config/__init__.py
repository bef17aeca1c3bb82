"""Private: KubeSchedulerConfiguration, read, defaulted, validated and resolved into profiles."""
