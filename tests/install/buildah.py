"""Runs a Pod from the real image, in a chroot: with its own files, user and mounts, on the network of the host."""

import json
from pathlib import Path

from tests.install.kubelet import Kubelet, project
from tests.install.support import run

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
RUN = ("buildah", "run", "--isolation=chroot")


class BuildahKubelet(Kubelet):
    def __init__(self, plane, folder):
        super().__init__(plane, folder)
        self._containers = []

    def files_written_by(self, uid):
        """Outside the mounts. buildah cannot make the root read-only, so this shows whether it could be."""
        roots = [run("buildah", "mount", name).strip() for name in self._containers]
        return run("find", *roots, "-uid", uid).splitlines()

    def close(self):
        for name in self._containers:
            run("buildah", "rm", name)

    def _argv(self, pod, root, args, env):
        (spec,) = pod["spec"]["containers"]
        self._containers.append(name := run("buildah", "from", "--pull-never", spec["image"]).strip())
        entrypoint = json.loads(run("buildah", "inspect", name))["OCIv1"]["config"]["Entrypoint"]
        mounts = [*spec["volumeMounts"], self._mount_token(pod, root)]
        env |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": self._plane.port}
        options = [
            f"--hostname={pod['metadata']['name']}",
            "--user={runAsUser}:{runAsGroup}".format_map(pod["spec"]["securityContext"]),
            *(f"--cap-drop={each}" for each in spec["securityContext"]["capabilities"]["drop"]),
            *(f"--env={variable}={value}" for variable, value in env.items()),
        ]
        for mount in mounts:
            # buildah would follow the image's link /var/run to the host's /run.
            target = run(*RUN, name, "--", "realpath", "--canonicalize-missing", mount["mountPath"]).strip()
            options.append(f"--volume={root}{mount['mountPath']}:{target}:{'ro' if mount.get('readOnly') else 'rw'}")
        return [*RUN, *options, name, "--", *entrypoint, *args]

    def _mount_token(self, pod, root):
        namespace = pod["metadata"]["namespace"]
        token = self._plane.service_account_token(pod["spec"]["serviceAccountName"], namespace)
        (folder := Path(f"{root}{SERVICE_ACCOUNT}")).mkdir(parents=True)
        project({"token": token, "ca.crt": self._plane.ca_path.read_text(), "namespace": namespace}, folder)
        return {"mountPath": SERVICE_ACCOUNT, "readOnly": True}
