"""requirements.lock against pyproject.toml. `make lock` mends a failure here."""

import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.install.support import LOCK, ROOT, locked

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DECLARED = [
    *PYPROJECT["build-system"]["requires"],
    *PYPROJECT["project"]["dependencies"],
    *PYPROJECT["project"]["optional-dependencies"]["dev"],
]


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14", "3.15"])
@pytest.mark.parametrize(("system", "machine"), [("linux", "x86_64"), ("linux", "aarch64"), ("darwin", "arm64")])
def test_all_that_is_declared_is_pinned_within_its_range(python, system, machine):
    place = {"python_version": python, "python_full_version": f"{python}.0"}
    place |= {"sys_platform": system, "platform_system": system.title(), "platform_machine": machine}
    pins = locked(place)
    wanted = [each for each in map(Requirement, DECLARED) if each.marker is None or each.marker.evaluate(place)]
    assert [each.name for each in wanted if canonicalize_name(each.name) not in pins] == []
    assert [str(each) for each in wanted if pins[canonicalize_name(each.name)] not in each.specifier] == []


def test_all_that_is_declared_has_a_lower_bound():
    assert [each for each in DECLARED if ">=" not in {bound.operator for bound in Requirement(each).specifier}] == []


def test_the_cel_package_is_not_asked_of_a_python_that_it_has_no_wheel_for():
    def is_pinned(python):
        return "cel-expr-python" in locked({"python_version": python, "python_full_version": f"{python}.0"})

    assert (is_pinned("3.14"), is_pinned("3.15")) == (True, False)


def test_the_lock_names_no_index_and_no_path():
    assert [line for line in LOCK.read_text().splitlines() if "/" in line or line.startswith("-")] == []
