from scheduler.serve.redact import redacted


def test_secrets_go_wherever_they_are_and_the_rest_stays():
    extender = {"urlPrefix": "https://me:pw@gpu.test/a?key=1", "tlsConfig": {"keyData": "a2V5", "keyFile": "/key.pem"}}
    args = {"apiToken": "t", "password": "", "topologyKey": "zone", "headers": {"X-Auth": "x"}, "weight": 3}
    assert redacted({"extenders": [extender], "args": args}) == {
        "extenders": [
            {
                "urlPrefix": "https://REDACTED@gpu.test/a?REDACTED",
                "tlsConfig": {"keyData": "REDACTED", "keyFile": "/key.pem"},
            }
        ],
        "args": {"apiToken": "REDACTED", "password": "", "topologyKey": "zone", "headers": "REDACTED", "weight": 3},
    }
