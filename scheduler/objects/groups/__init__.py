"""The APIs of PodGroups. Each is a subclass of `Group`, and the rest of Berth knows only Gangs."""
