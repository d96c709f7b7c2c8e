"""A scheduler and a worker on loopback that accept only TLS, with generated certificates."""

import subprocess
import threading

import dask
import numpy as np
import pytest
from distributed import LocalCluster, Security

from landgrain.core import InputError, glcm_textures

IMAGE = np.random.default_rng(0).random((40, 50))


def generate_certificate(directory):
    """Write a self-signed certificate and its key, and return their paths."""
    certificate = str(directory / "certificate.pem")
    key = str(directory / "key.pem")
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1"]
    command += ["-subj", f"/CN={directory.name}", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


def configure_client(ca_file, certificate, key):
    """Return a context manager that sets the TLS file paths of Dask clients."""
    settings = {"ca-file": ca_file, "client.cert": certificate, "client.key": key}
    return dask.config.set(
        {f"distributed.comm.tls.{name}": path for name, path in settings.items()}
    )


@pytest.fixture(scope="module")
def credentials(tmp_path_factory):
    """The paths of a self-signed certificate and its key."""
    return generate_certificate(tmp_path_factory.mktemp("cluster"))


@pytest.fixture(scope="module")
def cluster(credentials):
    """A local Dask cluster with one worker, which requires TLS with `credentials`."""
    files = {
        f"tls_{role}_{file_type}": path
        for role in ("scheduler", "worker", "client")
        for file_type, path in zip(("cert", "key"), credentials, strict=True)
    }
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        host="127.0.0.1",
        protocol="tls://",
        dashboard_address="127.0.0.1:0",
        security=Security(tls_ca_file=credentials[0], **files),
    ) as local_cluster:
        yield local_cluster


def test_the_tls_configuration_of_dask_is_used(cluster, credentials):
    assert cluster.scheduler_address.startswith("tls://127.0.0.1:")
    with configure_client(credentials[0], *credentials):
        actual = glcm_textures(IMAGE, scheduler=cluster.scheduler_address)
    np.testing.assert_array_equal(actual, glcm_textures(IMAGE))
    assert cluster.workers[0].state.executed_count > 0


def test_missing_configuration_is_reported_and_leaks_no_event_loop(cluster):
    threads = set(threading.enumerate())
    with pytest.raises(InputError, match=r"distributed\.comm\.tls\.ca-file"):
        glcm_textures(IMAGE, scheduler=cluster.scheduler_address)
    assert "IO loop" not in {thread.name for thread in set(threading.enumerate()) - threads}


@pytest.mark.parametrize("scenario", ["other authority", "other client", "missing file"])
def test_invalid_certificates_are_reported(cluster, credentials, tmp_path, scenario):
    other_credentials = generate_certificate(tmp_path)
    paths = {
        "other authority": (other_credentials[0], *credentials),
        "other client": (credentials[0], *other_credentials),
        "missing file": (str(tmp_path / "missing.pem"), *credentials),
    }
    with configure_client(*paths[scenario]), pytest.raises(InputError, match="certificate"):
        glcm_textures(IMAGE, scheduler=cluster.scheduler_address)
