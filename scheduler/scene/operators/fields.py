"""The fields of operators' objects, in the form of `api_fields`. Their Pod templates are checked as any other."""

from __future__ import annotations

from scheduler.scene.operators.kubeflow import FRAMEWORKS
from scheduler.scene.operators.trainer import RUNTIMES

_POD, _AMOUNTS = "V1PodTemplateSpec", "{}quantity"


def _fields(unread: str = "", ints: str = "", texts: str = "", flags: str = "", **others: str) -> dict[str, str]:
    by_type = {"object": unread, "int": ints, "str": texts, "bool": flags}
    return {name: type_name for type_name, names in by_type.items() for name in names.split()} | others


_POD_PATCH = _fields(
    "serviceAccountName initContainers containers imagePullSecrets securityContext",
    "terminationGracePeriodSeconds",
    nodeSelector="{}str",
    affinity="V1Affinity",
    tolerations="[]V1Toleration",
    volumes="[]V1Volume",
    schedulingGates="[]V1PodSchedulingGate",
)
SPECS = {
    **{
        kind: _fields(each.other_fields, runPolicy="RunPolicy") | {each.field: "{}ReplicaSpec"}
        for kind, each in FRAMEWORKS.items()
    },
    "TrainJob": _fields(
        "initializer managedBy",
        "activeDeadlineSeconds",
        flags="suspend",
        runtimeRef="RuntimeRef",
        trainer="Trainer",
        labels="{}str",
        annotations="{}str",
        podSpecOverrides="[]PodSpecOverride",
        podTemplateOverrides="[]PodTemplateOverride",
        runtimePatches="[]RuntimePatch",
    ),
    **{
        kind.kind: _fields(mlPolicy="MLPolicy", podGroupPolicy="PodGroupPolicy", template="JobSetTemplate")
        for kind in RUNTIMES
    },
    "RayCluster": _fields(
        "upgradeStrategy authOptions managedBy headServiceAnnotations gcsFaultToleranceOptions historyServerOptions "
        "networkPolicy tlsOptions rayVersion autoscalerOptions",
        flags="suspend enableInTreeAutoscaling",
        headGroupSpec="RayHead",
        workerGroupSpecs="[]RayWorkers",
    ),
    "RayJob": _fields(
        "activeDeadlineSeconds backoffLimit metadata submitterConfig managedBy deletionStrategy deletionPolicy "
        "entrypoint runtimeEnv runtimeEnvYAML jobId entrypointResources entrypointNumCpus entrypointNumGpus "
        "ttlSecondsAfterFinished preRunningDeadlineSeconds shutdownAfterJobFinishes",
        texts="submissionMode",
        flags="suspend",
        clusterSelector="{}str",
        rayClusterSpec="RayClusterSpec",
        submitterPodTemplate=_POD,
    ),
    "RayService": _fields(
        "rayClusterDeletionDelaySeconds serviceUnhealthySecondThreshold deploymentUnhealthySecondThreshold "
        "serveService upgradeStrategy managedBy serveConfig serveConfigV2 excludeHeadPodFromServeSvc",
        flags="suspend",
        rayClusterConfig="RayClusterSpec",
    ),
    "JobSet": _fields(
        "network successPolicy failurePolicy coordinator managedBy ttlSecondsAfterFinished",
        flags="suspend",
        startupPolicy="StartupPolicy",
        replicatedJobs="[]ReplicatedJob",
        volumeClaimPolicies="[]VolumeClaimPolicy",
    ),
    "LeaderWorkerSet": _fields(
        "rolloutStrategy networkConfig", "replicas", "startupPolicy", leaderWorkerTemplate="LeaderWorkerTemplate"
    ),
    "Job": _fields(
        "policies plugins runningEstimate maxRetry ttlSecondsAfterFinished minSuccess networkTopology",
        "minAvailable",
        "schedulerName queue priorityClassName",
        tasks="[]VolcanoTask",
        volumes="[]VolcanoVolume",
    ),
}
"""By kind."""
PARTS = {
    "RunPolicy": _fields(
        "cleanPodPolicy ttlSecondsAfterFinished backoffLimit managedBy",
        "activeDeadlineSeconds",
        flags="suspend",
        schedulingPolicy="SchedulingPolicy",
    ),
    "SchedulingPolicy": _fields(
        "", "minAvailable scheduleTimeoutSeconds", "queue priorityClass", minResources=_AMOUNTS
    ),
    "ReplicaSpec": _fields("restartPolicy", "replicas", template=_POD),
    "RuntimeRef": _fields(texts="name apiGroup kind"),
    "Trainer": _fields("image command args env numProcPerNode", "numNodes", resourcesPerNode="V1ResourceRequirements"),
    "PodSpecOverride": _POD_PATCH | _fields("targetJobs"),
    "PodTemplateOverride": _fields("targetJobs", metadata="V1ObjectMeta", spec="PodSpecPatch"),
    "RuntimePatch": _fields("manager time", trainingRuntimeSpec="RuntimeSpecPatch"),
    "RuntimeSpecPatch": _fields(template="JobSetPatch"),
    "JobSetPatch": _fields(metadata="V1ObjectMeta", spec="JobSetSpecPatch"),
    "JobSetSpecPatch": _fields(replicatedJobs="[]ReplicatedJobPatch"),
    "ReplicatedJobPatch": _fields(texts="name", template="JobPatch"),
    "JobPatch": _fields(metadata="V1ObjectMeta", spec="JobSpecPatch"),
    "JobSpecPatch": _fields(template="PodPatch"),
    "PodPatch": _fields(metadata="V1ObjectMeta", spec="PodSpecPatch"),
    "PodSpecPatch": _POD_PATCH,
    "MLPolicy": _fields("torch mpi flux jax xgboost", "numNodes"),
    "PodGroupPolicy": _fields("coscheduling volcano"),
    "JobSetTemplate": _fields(metadata="V1ObjectMeta", spec="JobSetSpec"),
    "RayHead": _fields(
        "headService enableIngress ingressOptions resources rayStartParams serviceType", labels="{}str", template=_POD
    ),
    "RayWorkers": _fields(
        "idleTimeoutSeconds priority resources rayStartParams scaleStrategy",
        "replicas minReplicas maxReplicas numOfHosts",
        "groupName",
        "suspend",
        labels="{}str",
        template=_POD,
    ),
    "StartupPolicy": _fields(texts="startupPolicyOrder"),
    "ReplicatedJob": _fields("dependsOn", "replicas", "name groupName", template="V1JobTemplateSpec"),
    "VolumeClaimPolicy": _fields("retentionPolicy", templates="[]Claim"),
    "Claim": _fields("apiVersion kind status", metadata="V1ObjectMeta", spec="V1PersistentVolumeClaimSpec"),
    "LeaderWorkerTemplate": _fields(
        "restartPolicy persistentVolumeClaimRetentionPolicy",
        "size",
        leaderTemplate=_POD,
        workerTemplate=_POD,
        subGroupPolicy="SubGroupPolicy",
        volumeClaimTemplates="[]Claim",
    ),
    "SubGroupPolicy": _fields("", "subGroupSize", "subGroupPolicyType"),
    "VolcanoTask": _fields(
        "policies topologyPolicy maxRetry dependsOn",
        "replicas minAvailable",
        "name",
        partitionPolicy="PartitionPolicy",
        template=_POD,
    ),
    "PartitionPolicy": _fields("networkTopology", "totalPartitions partitionSize minPartitions"),
    "VolcanoVolume": _fields(texts="mountPath volumeClaimName", volumeClaim="V1PersistentVolumeClaimSpec"),
} | {f"{kind}Spec": fields for kind, fields in SPECS.items()}
"""By type. Operators add fields in their own time, so one that is unknown here is no mistake."""
