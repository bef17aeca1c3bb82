"""A real Prometheus scrapes the real daemon as the chart's ServiceMonitor says, and runs the chart's queries."""

import itertools
import json
import math
import re
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import yaml

from scheduler.sandbox.builders import custom_resource_definition, elastic_quota
from tests.integration.support import free_port, http_get, node, pod, program, wait_for

CHART = Path(__file__).parents[2] / "charts/berth"
JOB = "blue-berth"


def rendered():
    """By kind and name."""
    values = "serviceMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true"
    helm = [program("helm"), "template", "blue", CHART, "--namespace=default", f"--set={values}"]
    objects = yaml.safe_load_all(subprocess.run(helm, capture_output=True, check=True).stdout)
    return {(each["kind"], each["metadata"]["name"]): each for each in objects if each}


def queries(chart):
    dashboard = json.loads(chart["ConfigMap", f"{JOB}-dashboard"]["data"]["berth.json"])
    for panel in dashboard["panels"]:
        for target in panel.get("targets", ()):
            yield target["expr"].replace("$job", JOB).replace("$__rate_interval", "1m")
    for group in chart["PrometheusRule", JOB]["spec"]["groups"]:
        for rule in group["rules"]:
            # A quiet alert returns nothing, so its threshold is taken off.
            yield rule.get("record") or re.sub(r" (>|==) [0-9.]+$", "", rule["expr"])
    yield f'berth_build_info{{job="{JOB}"}}'
    yield 'scheduler_pod_scheduling_attempts_total{result="scheduled"}'


def scrape_token(plane, chart):
    """That of the Secret which the ServiceMonitor names."""
    (endpoint,) = chart["ServiceMonitor", JOB]["spec"]["endpoints"]
    secret = chart["Secret", endpoint["authorization"]["credentials"]["name"]]
    account = secret["metadata"]["annotations"]["kubernetes.io/service-account.name"]
    for kind in ("ServiceAccount", "ClusterRole", "ClusterRoleBinding"):
        plane.api.create(chart[kind, account])
    return plane.service_account_token(account)


def test_every_query_of_the_dashboard_and_the_rules_returns_data(plane, api, berth, tmp_path):
    chart, port, web = rendered(), free_port(), free_port()
    monitor, service = chart["ServiceMonitor", JOB]["spec"], chart["Service", JOB]
    (endpoint,) = monitor["endpoints"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert endpoint["port"] == service["spec"]["ports"][0]["name"]

    flags = [f"--secure-port={port}", "--bind-address=127.0.0.1", f"--audit-log-path={tmp_path}/audit.log"]
    api.create(custom_resource_definition("elasticquotas"))
    api.create(elastic_quota("default", {"cpu": "1"}, {}))
    example = yaml.safe_load((CHART.parents[1] / "examples/profiles/gpu-cluster.yaml").read_text())
    berth({"leaderElection": {"leaderElect": True}, "profiles": example["profiles"]}, flags)
    job = {
        "job_name": JOB,
        "scheme": endpoint["scheme"],
        "tls_config": {"insecure_skip_verify": endpoint["tlsConfig"]["insecureSkipVerify"]},
        "authorization": {"credentials": scrape_token(plane, chart)},
        "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
    }
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(plane.write("rules.json", chart["PrometheusRule", JOB]["spec"]))],
        "scrape_configs": [job],
    }
    flags = [f"--config.file={plane.write('prometheus.json', config)}", f"--storage.tsdb.path={tmp_path}/data"]
    plane.spawn("prometheus", [program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{web}"])
    api.create_all([node("only", {"pods": "1000", "nvidia.com/gpu": "8"}), pod("huge", {"cpu": "64"})])

    def has_data(query):
        answer = http_get(web, f"/api/v1/query?{urlencode({'query': query})}")
        return answer and any(math.isfinite(float(each["value"][1])) for each in json.loads(answer)["data"]["result"])

    empty, numbers = list(queries(chart)), itertools.count()
    assert len(empty) > 30

    def all_have_data():
        api.create(pod(f"pod-{next(numbers)}"))  # A quantile of rates needs traffic.
        empty[:] = itertools.filterfalse(has_data, empty)
        return not empty

    try:
        wait_for(all_have_data, every=0.5)
    finally:
        assert empty == []
    assert has_data("up == 1")
    assert not has_data('ALERTS{alertstate="firing"}')
