import subprocess
import sys

import msgspec
import pytest

from scheduler.devices.selectors import Selector
from scheduler.objects.devices import Device

DRIVER = "gpu.example.com"
OWN = f"device.attributes['{DRIVER}']"
MEMORY = f"device.capacity['{DRIVER}'].memory"


def card(**changes):
    attributes = {
        "model": {"string": "Vega-20"},
        "cores": {"int": 64},
        "ecc": {"bool": True},
        "firmware": {"version": "2.1.0-rc.1+build5"},
        "address": {"string": "10.1.2.3"},
        "site.example.org/rack": {"string": "r7"},
    }
    return msgspec.convert({"attributes": attributes | changes, "capacity": {"memory": {"value": "80Gi"}}}, Device)


@pytest.mark.parametrize(
    "expression",
    [
        f"device.driver == '{DRIVER}' && !device.allowMultipleAllocations",
        f"{OWN}.ecc",
        f"{OWN}['cores'] > 63.5 && type({OWN}.cores) == int",
        "device.attributes['site.example.org'].rack == 'r7'",
        "device.attributes[device.driver].cores == 64",
        f"cel.bind(own, {OWN}, has(own.ecc) && !has(own.rack))",
        f"{OWN}.?absent.orValue('none') == 'none' && {OWN}[?'cores'].hasValue()",
        "device.attributes['unknown.example'].size() == 0 && !has(device.capacity['unknown.example'].x)",
        "cel.bind(all, device.attributes, all['unknown.example'] == {})",
        "!('unknown.example' in device.attributes) && 'site.example.org' in device.attributes",
        "!('rack' in device.attributes['unknown.example']) && size(device.attributes) == 2",
        "device.attributes.exists_one(domain, domain != device.driver && domain != 'unknown.example')",
        "device.attributes.all(domain, device.capacity[domain].size() <= 1)",
        f"{OWN}.exists(name, value, name == 'cores' && value == 64)",
        f"// device.attributes['x'].y\n{OWN}.model != 'a.indexOf(b)' && 'a.indexOf(b)'.size() == 12",
        f"{MEMORY} == quantity('81920Mi') && {MEMORY} in [quantity('80Gi')] && {MEMORY} != quantity('80G')",
        f"{MEMORY}.isGreaterThan(quantity('80G')) && {MEMORY}.compareTo(quantity('1Ti')) == -1",
        f"{MEMORY}.sub(quantity('79Gi')).add(1).asInteger() == 1073741825",
        "!quantity('1500m').isInteger() && quantity('1500m').asApproximateFloat() == 1.5",
        "sign(quantity('-1')) == -1 && isQuantity('1e3') && !isQuantity('1K')",
        f"{OWN}.firmware.isLessThan(semver('2.1.0')) && {OWN}.firmware == semver('2.1.0-rc.1')",
        f"{OWN}.firmware.major() == 2 && {OWN}.firmware.minor() == 1 && {OWN}.firmware.patch() == 0",
        "semver('1.0.0-rc.10').isGreaterThan(semver('1.0.0-rc.9'))",
        "semver('1.0.0-1').isLessThan(semver('1.0.0-a')) && semver('1.0.0-a').isLessThan(semver('1.0.0-a.1'))",
        "semver('v01.2', true) == semver('1.2.0') && !isSemver('v1.2.0') && isSemver('v1', true)",
        f"{OWN}.model.lowerAscii().matches('^vega-[0-9]+$') && {OWN}.model.split('-')[1] == '20'",
        f"{OWN}.model.find('[0-9]+') == '20' && '1, 22, 3'.findAll('[0-9]+', 2) == ['1', '22'] && 'a'.find('b') == ''",
        "'abab'.indexOf('b') == 1 && 'abab'.indexOf('b', 2) == 3 && 'abab'.lastIndexOf('ab', 1) == 0",
        "[1, 2, 2].indexOf(2) == 1 && [1, 2, 2].lastIndexOf(2) == 2 && ['a'].indexOf('b') == -1",
        "[1, 2].isSorted() && [1, 2].sum() == 3 && [2, 1].min() == 1 && ['a', 'b'].max() == 'b'",
        "sets.contains([1, 2], [2]) && [2, 1].sort() == [1, 2]",
        f"cidr('10.0.0.0/8').containsIP({OWN}.address) && ip({OWN}.address).family() == 4 && !isIP('10.1')",
        "cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && cidr('10.1.2.3/8').masked() == cidr('10.0.0.0/8')",
        "ip('::1').isLoopback() && ip('8.8.8.8').isGlobalUnicast() && !ip.isCanonical('::0:1')",
        "url('https://a.example:80/x y?k=v').getEscapedPath() == '/x%20y' && url('/?k=v').getQuery().k == ['v']",
        f"{OWN}.absent || true",
    ],
)
def test_what_kubernetes_holds_true_is_true_and_its_negation_false(expression):
    assert Selector(expression).test(DRIVER, card()) is True
    assert Selector(f"!({expression})").test(DRIVER, card()) is False


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (f"{OWN}.absent == 1", "CEL runtime error: no such key: absent"),
        ("device.attributes['unknown.example'].x", "CEL runtime error: no such key: x"),
        (f"{OWN}.cores", "the result is of type int, not bool"),
        (f"{OWN}.?cores", "CEL runtime error"),
        (f"{OWN}.firmware.isLessThan(quantity('1'))", "a quantity where a version is needed"),
        ("quantity('much') == quantity('1')", "'much' is not a quantity"),
        ("quantity('1500m').asInteger() == 1", "cannot convert value to integer"),
        ("lists.range(200).all(a, lists.range(200).all(b, true))", "cost limit exceeded"),
        ("'a'.find('(') == ''", "not a regular expression"),
        ("device.driver ==", "CEL compile error"),
        ("true" + " " * 11000, "more than 10240 characters"),
        ("(" * 2000 + "true" + ")" * 2000, "CEL compile error"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_expression_gives_a_message(expression, message):
    assert message in Selector(expression).test(DRIVER, card())


def test_an_attribute_of_an_unknown_type_fails_only_the_expressions_that_read_it():
    device = card(lanes={"ints": [1, 2]})
    assert Selector(f"{OWN}.ecc").test(DRIVER, device) is True
    assert "does not implement" in Selector(f"{OWN}.lanes == 1").test(DRIVER, device)


def test_devices_that_differ_only_in_what_is_not_read_share_one_evaluation(monkeypatch):
    selector, evaluated = Selector(f"{OWN}.cores == 64"), []
    evaluate = selector._evaluate
    monkeypatch.setattr(selector, "_evaluate", lambda *arguments: evaluated.append(1) or evaluate(*arguments))
    assert all(selector.test(DRIVER, card(uuid={"string": str(number)})) for number in range(20))
    assert selector.test(DRIVER, card(cores={"int": 8})) is False
    assert len(evaluated) == 2


def test_the_runtime_is_not_loaded_with_the_plugins():
    probe = "import sys, scheduler.plugins.dynamic_resources; sys.exit('cel_expr_python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe], check=False).returncode == 0


def test_without_the_cel_package_a_selector_says_what_is_missing(monkeypatch):
    monkeypatch.delitem(sys.modules, "scheduler.devices.cel_library", raising=False)
    monkeypatch.setitem(sys.modules, "cel_expr_python", None)
    assert "lacks the package cel-expr-python" in Selector("true").test(DRIVER, card())
