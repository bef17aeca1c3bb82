"""Berth refuses a manifest only if a real API server does."""

from scheduler.sandbox.api import ApiError
from scheduler.sandbox.builders import custom_resource_definition
from scheduler.scene.api_fields import types
from scheduler.scene.operators.kinds import OPERATORS
from tests.insight.mistakes import MISLEADING, ONLY_WHEN_APPLIED, VALID


def is_accepted(api, obj):
    try:
        api.request("POST", f"{api.path(obj, named=False)}?dryRun=All&fieldValidation=Strict", obj)
    except ApiError as error:
        assert error.status in (400, 404, 422), error
        return False
    return True


def test_the_server_agrees_on_each_example(api):
    api.create_all(map(custom_resource_definition, ("podgroups", "elasticquotas")))
    examples = MISLEADING | ONLY_WHEN_APPLIED | VALID
    del examples["restartPolicy: 'always' must be one of"]  # 1.34 drops the field, so the sidecar is none.
    assert [name for name, obj in examples.items() if is_accepted(api, obj)] == list(VALID)


def test_every_field_of_the_server_is_known_with_its_type(api):
    scalars = {"string": "str", "integer": "int", "boolean": "bool"}
    special = {"Quantity": "quantity", "IntOrString": "object"}
    compared = set()

    def compare(schema, ours, schemas, where):
        if reference := schema.get("allOf", [schema])[0].get("$ref"):
            if (name := reference.rpartition(".")[2]) in special:
                assert ours == special[name], where
            else:
                compare(schemas[reference.rpartition("/")[2]], ours, schemas, where)
        elif "properties" in schema:
            compared.add(ours)
            for field, inner in schema["properties"].items():
                compare(inner, types()[ours][field], schemas, f"{ours}.{field}")
        elif inner := schema.get("items") or schema.get("additionalProperties"):
            assert ours[:2] == ("[]" if "items" in schema else "{}"), where
            compare(inner, ours[2:], schemas, where)
        else:
            assert ours == scalars.get(schema["type"], "object"), where

    versions = {name.split()[0] for name in types() if " " in name and name.split()[0].endswith("v1")}
    for version in versions - {operators_own for operators_own, _ in OPERATORS}:
        schemas = api.get(f"/openapi/v3/{'apis' if '/' in version else 'api'}/{version}")["components"]["schemas"]
        for schema in schemas.values():
            for each in schema.get("x-kubernetes-group-version-kind", ()):
                if (name := f"{each['group']}/{each['version']} {each['kind']}".lstrip("/")) in types():
                    compare(schema, name, schemas, name)
    assert len(compared) > 250
