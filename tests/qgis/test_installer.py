"""Install libraries against mock metadata, a loopback package index and a loopback proxy."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import quote

import numpy as np
import pytest
from qgis.core import QgsNetworkAccessManager
from qgis.PyQt.QtNetwork import QNetworkProxy

from landgrain.algorithms.shared import child_process, installer, libraries, pip_download
from landgrain.algorithms.shared.proxy import get_proxy_variables
from landgrain.core.errors import InputError
from tests.support.package_index import (
    PackageIndex,
    Proxy,
    format_basic_authorization,
    format_metadata,
    run_server,
)

USER, PASSWORD = "AGENCY\\ecologist", "s3cret@/:#% word"


@pytest.fixture
def index(monkeypatch, tmp_path):
    """A package index with a mock numba, which is the only source in pip's configuration."""
    for name in list(os.environ):
        if name.startswith("PIP_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(libraries, "get_install_root", lambda: tmp_path / "profile")
    with run_server(PackageIndex()) as server:
        server.add_wheel("numba", "0.70.0", "llvmlite==0.50.0", "numpy>=1.22")
        server.add_wheel("llvmlite", "0.50.0")
        monkeypatch.setenv("PIP_INDEX_URL", server.url)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_RETRIES", "0")
        monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
        yield server


@pytest.fixture
def without_pip(index, monkeypatch):
    """Hide QGIS's pip, and publish a wheel of pip that loads the modules of the hidden one."""
    init_path = Path(find_spec("pip").origin)
    source = f"{init_path.read_text()}\n__path__ = [{str(init_path.parent)!r}]\n"
    file_name, digest = index.add_wheel("pip", "99.0", source=source)
    monkeypatch.setattr(installer, "_find_pip", lambda: None)
    monkeypatch.setattr(installer, "PIP_WHEEL_NAME", file_name)
    monkeypatch.setattr(installer, "PIP_WHEEL_SHA256", digest)


@pytest.fixture
def set_qgis_proxy(index):
    """A function that makes QGIS use a loopback proxy, whose correct password is PASSWORD."""
    manager = QgsNetworkAccessManager.instance()
    with run_server(Proxy(index, USER, PASSWORD)) as server:

        def set_proxy(password, proxy_type=QNetworkProxy.ProxyType.HttpProxy, no_proxy_urls=()):
            proxy = QNetworkProxy(proxy_type, "127.0.0.1", server.server_port, USER, password)
            manager.setFallbackProxyAndExcludes(proxy, [], list(no_proxy_urls))

        yield set_proxy
    manager.setFallbackProxyAndExcludes(QNetworkProxy(), [], [])


def install_modules(*modules, feedback=None):
    """Install `modules`, and return the set of installed packages."""
    feedback = feedback or Mock()
    feedback.isCanceled = lambda: False
    return set(installer.install_libraries(modules, get_proxy_variables(), feedback))


def get_install_error(*modules):
    """Return the message of an installation that must fail and leave no file behind."""
    with pytest.raises(InputError) as exception_info:
        install_modules(*modules)
    assert not list(libraries.get_install_root().iterdir())
    return str(exception_info.value)


def test_ubuntu_24_04_keeps_its_packages_although_they_have_no_wheels(index, tmp_path):
    shipped_packages = [
        ("matplotlib", "3.6.3", "contourpy>=1.0.1", "kiwisolver>=1.0.1"),
        ("contourpy", "1.0.7"),
        ("kiwisolver", "0.0.0"),
        ("scipy", "1.11.4+dfsg", "numpy<1.28"),
        ("scikit_learn", "1.4.1.post1"),
        ("python_debian", "0.1.49ubuntu2"),  # not a valid version
    ]
    for name, version, *requirements in shipped_packages:
        directory = tmp_path / "site" / f"{name}-{version}.egg-info"
        directory.mkdir(parents=True)
        (directory / "PKG-INFO").write_text(format_metadata(name, version, *requirements))
    sys.path.insert(0, str(tmp_path / "site"))
    index.add_wheel("scikit-learn", "1.7.0", "scipy>=1.8", "matplotlib")
    index.add_wheel("scikit-learn", "1.9.0", "scipy>=1.13")
    index.add_wheel("scipy", "1.16.0")
    assert libraries.list_missing_packages() == ["scikit-learn"]

    packages = install_modules("numba", "sklearn")

    assert packages == {"numba==0.70.0", "llvmlite==0.50.0", "scikit-learn==1.7.0"}
    (installation,) = libraries.get_install_root().iterdir()
    assert sys.path[0] == str(installation)
    modules = {path.parent.name for path in installation.glob("*/__init__.py")}
    assert modules == {"numba", "llvmlite", "scikit_learn"}
    assert libraries.list_missing_packages() == []


@pytest.mark.slow
def test_new_installation_replaces_the_previous_one_with_all_its_packages(index):
    index.add_wheel("cftime", "1.6.0")
    install_modules("numba", "cftime")
    (previous_installation,) = libraries.list_installations()
    # The installer keeps any installation that is on `sys.path`, so remove this one from it.
    sys.path.remove(str(previous_installation))

    assert install_modules("numba") == {"numba==0.70.0", "llvmlite==0.50.0", "cftime==1.6.0"}
    (installation,) = libraries.list_installations()
    assert installation != previous_installation


def test_without_pip_behind_a_proxy_no_log_or_command_line_has_the_password(
    index, without_pip, set_qgis_proxy, monkeypatch
):
    set_qgis_proxy(PASSWORD)
    monkeypatch.setattr(installer, "run_python", run_python := Mock(wraps=installer.run_python))
    feedback = Mock()
    assert install_modules("numba", feedback=feedback) == {"numba==0.70.0", "llvmlite==0.50.0"}
    assert index.request_paths == []  # the proxy answered every request
    assert "Successfully installed" in str(feedback.mock_calls)
    assert "s3cret" not in str([feedback.mock_calls, *(c.args[0] for c in run_python.mock_calls)])


@pytest.mark.slow
def test_pip_configuration_file_selects_the_index_but_not_the_destination(
    index, without_pip, monkeypatch, tmp_path
):
    index.authorization = format_basic_authorization("reader", PASSWORD)
    url = index.url.replace("//", f"//reader:{quote(PASSWORD, safe='')}@")
    (tmp_path / "pip.conf").write_text(
        f"[global]\nindex_url = {url}\nrequire-virtualenv = true\n"
        f"[install]\nuser = true\nprefix = {tmp_path / 'other'}\n"
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.delenv("PIP_INDEX_URL")
    assert pip_download.list_locations(pip_download.read_pip_settings())[0] == f"{url}/pip/"
    assert len(install_modules("numba")) == 2
    assert not (tmp_path / "other").exists()


def test_without_an_index_pip_is_the_wheel_that_python_bundles(monkeypatch, tmp_path):
    bundled_path = tmp_path / "ensurepip/_bundled/pip-25.0-py3-none-any.whl"
    bundled_path.parent.mkdir(parents=True)
    bundled_path.write_bytes(b"bundled wheel")
    monkeypatch.setattr(pip_download, "read_pip_settings", dict)
    monkeypatch.setattr(pip_download.sysconfig, "get_path", lambda name: str(tmp_path))
    pip_download.download_wheel(tmp_path / "pip.whl", installer.PIP_WHEEL_SHA256)
    assert (tmp_path / "pip.whl").read_bytes() == b"bundled wheel"

    bundled_path.unlink()
    monkeypatch.setenv("PATH", str(tmp_path))  # a system without apt
    with pytest.raises(SystemExit, match="install pip, or set PIP_INDEX_URL"):
        pip_download.download_wheel(tmp_path / "pip.whl", installer.PIP_WHEEL_SHA256)


def test_pip_is_read_from_find_links_without_an_index(index, without_pip, monkeypatch, tmp_path):
    content = index.files[f"/files/{installer.PIP_WHEEL_NAME}"]
    (tmp_path / "wheels").mkdir()
    (tmp_path / "wheels" / installer.PIP_WHEEL_NAME).write_bytes(content)
    monkeypatch.setenv("PIP_NO_INDEX", "true")
    monkeypatch.setenv("PIP_FIND_LINKS", f"{tmp_path / 'absent'} {(tmp_path / 'wheels').as_uri()}")
    pip_download.download_wheel(tmp_path / installer.PIP_WHEEL_NAME, installer.PIP_WHEEL_SHA256)
    assert (tmp_path / installer.PIP_WHEEL_NAME).read_bytes() == content
    assert index.request_paths == []


@pytest.mark.parametrize(
    "package", ["pip-99.0", pytest.param("numba-0.70.0", marks=pytest.mark.slow)]
)
def test_damaged_download_is_rejected(index, without_pip, package):
    index.files[f"/files/{package}-py3-none-any.whl"] += b"\0"
    assert "does not have the expected SHA-256 hash" in get_install_error("numba")


@pytest.mark.slow
def test_version_conflict_names_the_package_of_qgis(index):
    index.add_wheel("scikit-learn", "1.9.0", "numpy>=99")
    message = get_install_error("sklearn")
    assert f"another version of numpy than {np.__version__}" in message
    assert "scikit-learn 1.9.0 depends on numpy>=99" in message


@pytest.mark.slow
def test_missing_wheel_is_blamed_on_neither_the_network_nor_numpy(index):
    message = get_install_error("cftime")
    assert "has no wheel of cftime>=1.6 for Python 3." in message
    assert "network" not in message and "numpy" not in message.lower()


@pytest.mark.parametrize("has_pip", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("failure", "expected_text"),
    [
        ("proxy_password", "The proxy rejected the user name or password"),
        ("tunnel_password", "The proxy rejected the user name or password"),
        ("socks", "cannot use a SOCKS proxy"),
        ("forbidden", "The package index refused the request"),
        ("tls", "The TLS connection failed"),
        ("offline", "The package index is unreachable"),
    ],
)
def test_network_errors_name_their_cause(
    index, set_qgis_proxy, monkeypatch, request, has_pip, failure, expected_text
):
    if not has_pip:
        request.getfixturevalue("without_pip")
    if failure in ("tunnel_password", "tls", "socks"):
        monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("http:", "https:"))
    if failure.endswith("password"):
        set_qgis_proxy("s3cret but wrong")
    elif failure == "socks":
        set_qgis_proxy(PASSWORD, QNetworkProxy.ProxyType.Socks5Proxy)
    elif failure == "forbidden":
        index.authorization = format_basic_authorization("reader", PASSWORD)
    elif failure == "offline":
        index.shutdown()
        index.server_close()
    message = get_install_error("numba")
    assert expected_text in message
    assert "s3cret" not in message


def test_urls_that_qgis_excludes_from_the_proxy_are_fetched_directly(
    index, without_pip, set_qgis_proxy, tmp_path
):
    set_qgis_proxy("wrong", no_proxy_urls=[index.url])
    pip = installer.Pip(tmp_path, get_proxy_variables(), Mock(isCanceled=lambda: False))
    assert pip.import_path.exists()
    assert index.request_paths[0] == "/simple/pip/"


def test_child_output_has_no_credentials_and_includes_an_unterminated_line():
    code = "import sys; print('via http://me:s3cret@127.0.0.1/a@b'); sys.stdout.write('end')"
    lines = []
    result = child_process.run_python(["-c", code], {}, lambda: False, lines.append)
    assert lines == ["via http://****@127.0.0.1/a@b", "end"]
    assert result.has_succeeded and result.last_line == "end"


def test_interpreter_of_a_macos_bundle_is_found_and_gets_pythonhome(tmp_path, monkeypatch):
    contents = tmp_path / "QGIS LTR.app" / "Contents"
    interpreter = contents / "MacOS" / "python{}.{}".format(*sys.version_info)
    interpreter.parent.mkdir(parents=True)
    interpreter.write_text('#!/bin/sh\necho "$PYTHONHOME"\n')
    interpreter.chmod(0o755)
    for name in ("prefix", "base_prefix"):
        monkeypatch.setattr(sys, name, str(contents / "Frameworks"))
    monkeypatch.setattr(sys, "executable", str(contents / "MacOS/qgis_process.app/qgis_process"))
    result = child_process.run_python([], {}, lambda: False, print)
    assert result.output == str(contents / "Frameworks")
