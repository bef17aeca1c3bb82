import subprocess
from pathlib import Path

import yaml

from tests.serve.promtool import promtool

ROOT = Path(__file__).parents[2]
RULES = ROOT / "charts/berth/files/rules.yaml"
CASES = Path(__file__).with_name("rules_test.yaml")


def alert_names():
    groups = yaml.safe_load(RULES.read_text())["groups"]
    return {rule["alert"] for group in groups for rule in group["rules"] if "alert" in rule}


def test_the_rules_pass_their_promtool_tests():
    result = subprocess.run([promtool(), "test", "rules", CASES], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_is_tested_both_firing_and_silent():
    checks = [check for test in yaml.safe_load(CASES.read_text())["tests"] for check in test.get("alert_rule_test", ())]
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == alert_names()
    assert {check["alertname"] for check in checks if not check.get("exp_alerts")} == alert_names()


def test_the_manual_says_what_to_do_about_every_alert():
    page = (ROOT / "docs/operating.md").read_text()
    assert [name for name in alert_names() if f"`{name}`" not in page] == []
