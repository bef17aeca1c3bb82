import os

import pytest

from scheduler.kube.errors import CredentialsError
from scheduler.kube.kubeconfig import find_target

WHOLE = """
current-context: a
contexts: [{name: a, context: {cluster: a}}]
clusters: [{name: a, cluster: {server: "https://a.example"}}]
"""


@pytest.mark.parametrize("text", ["", "\n# nothing yet\n"])
def test_an_empty_file_in_kubeconfig_adds_nothing(tmp_path, text):
    (empty := tmp_path / "empty").write_text(text)
    (whole := tmp_path / "whole").write_text(WHOLE)
    assert find_target(environ={"KUBECONFIG": f"{empty}{os.pathsep}{whole}"}).cluster.server == "https://a.example"
    with pytest.raises(CredentialsError, match=f"no cluster to connect to: kubeconfig {empty} is empty"):
        find_target(environ={"KUBECONFIG": str(empty)})


def test_with_only_empty_files_the_service_account_is_next_and_not_the_home_folder(tmp_path):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text(WHOLE)
    (tmp_path / "token").write_text("t")
    environ = {"KUBECONFIG": os.devnull, "HOME": str(tmp_path), "KUBERNETES_SERVICE_HOST": "b.example"}
    assert find_target(environ=environ, service_account=tmp_path).cluster.server == "https://b.example:443"


def test_a_name_that_no_file_can_have_is_refused(tmp_path):
    (tmp_path / "config").write_text(WHOLE + 'users: [{name: a, user: {tokenFile: "a\\0b"}}]')
    with pytest.raises(CredentialsError, match="no file can have this name"):
        find_target(tmp_path / "config")
    with pytest.raises(CredentialsError, match="no file can have this name"):
        find_target("a\0b")
