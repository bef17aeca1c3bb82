"""The Pods and PodGroups that operators would make of their jobs."""
