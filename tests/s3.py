"""Fixtures for an S3 server on loopback: moto's, or your own at PGM_DASK_TEST_S3 with the key and secret below."""

import logging
import os
import uuid

import fsspec
import pytest

SECRET = "not-a-real/secret"


@pytest.fixture(scope="session")
def s3_options():
    from moto.server import ThreadedMotoServer

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = os.environ.get("PGM_DASK_TEST_S3", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        yield {"key": "a-key", "secret": SECRET, "endpoint_url": endpoint}
        server.stop()


@pytest.fixture
def s3(s3_options):
    return fsspec.filesystem("s3", **s3_options)


@pytest.fixture
def bucket(s3):
    name = f"s3://{uuid.uuid4().hex}"
    s3.mkdir(name)
    return name
