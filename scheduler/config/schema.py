"""KubeSchedulerConfiguration v1 as it is written, before defaults."""

from __future__ import annotations

from typing import Annotated, Any

import msgspec

from scheduler.framework.spec import Point

API_VERSION = "kubescheduler.config.k8s.io/v1"
KIND = "KubeSchedulerConfiguration"

Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31 - 1)]
Percentage = Annotated[int, msgspec.Meta(ge=0, le=100)]
Positive = Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)]

FIELD_HINTS = {
    "healthzBindAddress": "it is gone from v1: remove it, and use --bind-address and --secure-port",
    "metricsBindAddress": "it is gone from v1: remove it, and use --secure-port or --metrics-port",
    "algorithmSource": "it is gone from v1: choose plugins under profiles",
    "bindTimeoutSeconds": "it belongs in the args of VolumeBinding",
    "disablePreemption": "disable DefaultPreemption under a profile's plugins.postFilter instead",
    "hardPodAffinitySymmetricWeight": "it is now hardPodAffinityWeight, in the args of InterPodAffinity",
    "lockObjectName": "it is now resourceName",
    "lockObjectNamespace": "it is now resourceNamespace",
    "metadata": "this file is not an API object, so remove it",
    "pluginConfig": "it belongs to a profile, beside schedulerName",
    "plugins": "it belongs to a profile, beside schedulerName",
    "schedulerName": "it belongs to an item of profiles",
    "unreserve": "it is now part of reserve",
}


class _Section(msgspec.Struct, rename="camel", kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class PluginEntry(_Section, kw_only=True):
    name: str = ""
    weight: Int32 | None = None


class PluginSet(_Section, kw_only=True):
    enabled: list[PluginEntry] = []
    disabled: list[PluginEntry] = []


class Plugins(_Section, kw_only=True):
    multi_point: PluginSet = msgspec.field(default_factory=PluginSet)
    pre_enqueue: PluginSet | None = None
    queue_sort: PluginSet | None = None
    pre_filter: PluginSet | None = None
    filter: PluginSet | None = None
    post_filter: PluginSet | None = None
    pre_score: PluginSet | None = None
    score: PluginSet | None = None
    reserve: PluginSet | None = None
    permit: PluginSet | None = None
    pre_bind: PluginSet | None = None
    bind: PluginSet | None = None
    post_bind: PluginSet | None = None
    placement_generate: PluginSet | None = None
    placement_score: PluginSet | None = None
    pod_group_post_filter: PluginSet | None = None

    def at(self, point: Point) -> PluginSet:
        return getattr(self, point.name.lower()) or PluginSet()


class PluginConfig(_Section, kw_only=True):
    name: str = ""
    args: dict[str, Any] = {}


class Profile(_Section, kw_only=True):
    scheduler_name: str | None = None
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: Plugins = msgspec.field(default_factory=Plugins)
    plugin_config: list[PluginConfig] = []


class LeaderElectionSection(_Section, kw_only=True):
    leader_elect: bool = True
    lease_duration: str = "0s"
    renew_deadline: str = "0s"
    retry_period: str = "0s"
    resource_lock: str = ""
    resource_name: str = ""
    resource_namespace: str = ""


class ClientConnectionSection(_Section, kw_only=True):
    kubeconfig: str = ""
    accept_content_types: str = ""
    content_type: str = ""
    qps: float = 0
    burst: Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)] = 0


class ExtenderTLS(_Section, kw_only=True):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""
    key_data: bytes = b""
    ca_data: bytes = b""


class ManagedResource(_Section, kw_only=True):
    name: str = ""
    ignored_by_scheduler: bool = False


class ExtenderSection(_Section, kw_only=True):
    url_prefix: str = ""
    filter_verb: str = ""
    preempt_verb: str = ""
    prioritize_verb: str = ""
    weight: Int32 = 0
    bind_verb: str = ""
    enable_https: bool = msgspec.field(default=False, name="enableHTTPS")
    tls_config: ExtenderTLS | None = None
    http_timeout: str = "0s"
    node_cache_capable: bool = False
    managed_resources: list[ManagedResource] = []
    ignorable: bool = False


class Configuration(_Section, kw_only=True):
    api_version: str = API_VERSION
    kind: str = KIND
    parallelism: Positive = 16
    leader_election: LeaderElectionSection = msgspec.field(default_factory=LeaderElectionSection)
    client_connection: ClientConnectionSection = msgspec.field(default_factory=ClientConnectionSection)
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    percentage_of_nodes_to_score: Percentage = 0
    pod_initial_backoff_seconds: Positive = 1
    pod_max_backoff_seconds: Positive = 10
    profiles: list[Profile] = []
    extenders: list[ExtenderSection] = []
    delay_cache_until_active: bool = False
