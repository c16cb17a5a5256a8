"""Copies beside the data, and files on a web server."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

import pgm_dask as pgm
from pgm_dask.tables.opening import open_source


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_copies_beside_a_file_are_left_out(tmp_path, read, suffix):
    getattr(pd.DataFrame({"x": [1]}), f"to_{suffix}")(file := tmp_path / f"d.{suffix}", index=False)
    for ending in (".bak", ".dvc", "~", ".2024-01-01", ".tmp", "._COPYING_", ".md5"):
        shutil.copy(file, f"{file}{ending}")
    shutil.copy(file, tmp_path / f"~$d.{suffix}")
    with pytest.warns(pgm.DataWarning, match=f"d.{suffix}.bak.* and 2 more"):
        assert len(read(tmp_path)) == 1
    assert len(read(f"{file}.bak")) == 1  # when it is named


@pytest.mark.parametrize("name", ["d (1).csv", "d - Copy.csv", "d_old.csv", "d.csv.gz"])
def test_a_file_that_may_be_a_copy_is_read_with_a_warning(tmp_path, read, name):
    for own in ("d.csv", name):
        pd.DataFrame({"x": [1]}).to_csv(tmp_path / own, index=False)
    with pytest.warns(pgm.DataWarning, match="named like a copy of .*d.csv, and both"):
        assert len(read(tmp_path)) == 2


def test_parquet_under_other_usual_names_is_read(tmp_path, read):
    names = ["a.parquet.gzip", "b.parquet.0", "000000_0", "part-0.snappy", "c.parquets"]
    for name in names:
        pd.DataFrame({"x": [1]}).to_parquet(tmp_path / name)
    assert len(read(tmp_path)) == len(names)


@pytest.fixture
def web():
    class Page(BaseHTTPRequestHandler):
        status, content, has_size, date = 200, b"", False, None

        def do_HEAD(self):
            self.send_response(self.status)
            if self.has_size:
                self.send_header("Content-Length", len(self.content))
            if self.date:
                self.send_header("Last-Modified", self.date)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        Page.url = f"http://127.0.0.1:{server.server_port}/data"
        yield Page
        server.shutdown()


@pytest.mark.parametrize("date", [None, "Mon, 01 Jan 2024 00:00:00 GMT"])
@pytest.mark.parametrize("has_size", [False, True])
def test_without_an_etag_the_bytes_are_the_version(web, read, has_size, date):
    web.has_size, web.date, versions = has_size, date, []
    for content in (b"x\n1\n", b"x\n1\n", b"x\n2\n", pd.DataFrame({"x": [3]}).to_parquet()):
        web.content = content
        source = open_source(web.url)
        versions.append((source.files()[0].version, read(source)["x"].to_pylist()))
    assert versions[0] == versions[1] and versions[1][0] != versions[2][0] and versions[3][1] == [3]


@pytest.mark.parametrize(("status", "cause"), [(403, "HTTP 403"), (503, "HTTP 503"), (404, "no file")])
def test_a_refusal_is_not_called_a_missing_file(web, status, cause):
    web.status = status
    with pytest.raises(pgm.DataError, match=cause) as caught:
        open_source(web.url + "?token=hidden" * (status != 404))
    assert "hidden" not in str(caught.value)
    if status != 404:
        with pytest.raises(pgm.ModelFileError, match=cause):
            pgm.load(web.url)
