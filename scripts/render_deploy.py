"""Writes the generated manifests: the chart's CRDs, and deploy/ from the chart. With --check, only compares."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from scheduler.sandbox.processes import SandboxError
from scheduler.sandbox.programs import KUBERNETES_VERSION, program

ROOT = Path(__file__).resolve().parent.parent
CHART = ROOT / "charts" / "berth"
CRDS = ROOT / "scheduler" / "sandbox" / "crds"
POLICY_ONLY = ("--set=admissionPolicy.enabled=true", "--show-only=templates/admission-policy.yaml")


def generated_files() -> dict[Path, str]:
    crds = {path.name: path.read_text() for path in sorted(CRDS.glob("*.yaml"))}
    return {
        **{CHART / "crds" / name: _header(CRDS / name) + text for name, text in crds.items()},
        ROOT / "deploy" / "crds.yaml": _header(CRDS) + "---\n".join(crds.values()),
        ROOT / "deploy" / "berth.yaml": _header(CHART) + _rendered_chart(),
        ROOT / "deploy" / "admission-policy.yaml": _header(CHART) + _rendered_chart(*POLICY_ONLY),
    }


def _header(source: Path) -> str:
    return f"# Generated from {source.relative_to(ROOT)} by `make deploy`. Do not edit.\n"


def _rendered_chart(*flags: str) -> str:
    argv = [program("helm", "kubernetes-helm"), "template", "berth", CHART, "--namespace=berth-system", *flags]
    rendered = subprocess.run([*argv, f"--kube-version={KUBERNETES_VERSION}"], check=True, stdout=subprocess.PIPE)
    # Blank lines differ between versions of Helm.
    return re.sub(r"(?m)^( *app.kubernetes.io/managed-by: Helm|# Source: .*|)\n", "", rendered.stdout.decode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing, and exit 1 if a file is out of date")
    check = parser.parse_args().check
    try:
        files = generated_files()
    except (SandboxError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    stale = {path: text for path, text in files.items() if not path.exists() or path.read_text() != text}
    if check and stale:
        sys.exit(f"Out of date: {', '.join(str(path.relative_to(ROOT)) for path in stale)}. Run `make deploy`.")
    for path, text in stale.items():
        path.write_text(text)
        print("Wrote", path.relative_to(ROOT))


if __name__ == "__main__":
    main()
