"""Every address here is replaced by one on this machine."""

import dataclasses
import hashlib
import http.server
import io
import socket
import threading
import zipfile

import pytest

from hqnn_jax.data import load_dataset
from hqnn_jax.data.builtin import BUILT_IN, Download
from hqnn_jax.errors import InputError

CHURN = b"Complains,Churn\r\n0,0\r\n1,1\r\n0,1\r\n"


class Publisher(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.body) + self.server.withheld))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *arguments):
        pass


def redirect(monkeypatch, name, **changes):
    entry = BUILT_IN[name]
    monkeypatch.setitem(
        BUILT_IN, name, dataclasses.replace(entry, origin=dataclasses.replace(entry.origin, **changes))
    )


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("HQNN_JAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.requests, server.status, server.withheld, server.body = 0, 200, 0, b""
        for name, entry in list(BUILT_IN.items()):
            if isinstance(entry.origin, Download):
                redirect(monkeypatch, name, url=f"http://127.0.0.1:{server.server_port}/{name}")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def small_churn(server, monkeypatch):
    redirect(monkeypatch, "iranian-churn", sha256=hashlib.sha256(CHURN).hexdigest())
    server.body = zipped("Customer Churn.csv", CHURN)


def zipped(member, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("readme.txt", "")
        archive.writestr(member, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "member", "file", "counts"),
    [
        ("iranian-churn", "Customer Churn.csv", "churn.csv", (3150, 13, 495)),
        ("cervical-cancer", "risk_factors_cervical_cancer.csv", "cervical-cancer.csv", (668, 30, 45)),
    ],
)
def test_the_real_files_pass_the_published_hashes_and_are_cleaned(
    server, real_data, name, member, file, counts
):
    content = (real_data / file).read_bytes()
    server.body = zipped(member, content)
    dataset = load_dataset(name)
    assert (dataset.n_samples, dataset.n_features, dataset.n_positives) == counts
    assert dataset.sha256 == hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize(
    ("name", "member", "content", "features"),
    [
        (
            "taiwanese-bankruptcy",
            "data.csv",
            b"Bankrupt?, ROA, Debt\n1,.3,.5\n0,.4,.1\n1,.2,.6\n",
            ["ROA", "Debt"],
        ),
        (
            "credit-card-fraud",
            None,
            b'"Time","V1","Amount","Class"\n0,1.5,9,"1"\n1,-2,3,"0"\n2,1,4,"1"\n',
            ["V1", "Amount"],
        ),
    ],
)
def test_stand_ins_shaped_like_the_large_files(server, monkeypatch, name, member, content, features):
    redirect(monkeypatch, name, sha256=hashlib.sha256(content).hexdigest())
    server.body = zipped(member, content) if member else content
    dataset = load_dataset(name)
    assert (list(dataset.X), dataset.y.tolist()) == (features, [1, 0, 1])


def test_a_file_is_fetched_once_and_again_only_if_the_cache_is_damaged(server, small_churn, tmp_path):
    first = load_dataset("iranian-churn")
    assert load_dataset(**first.source).content_sha256 == first.content_sha256
    assert server.requests == 1
    (cached,) = (tmp_path / "cache").iterdir()
    cached.write_bytes(CHURN[:-5])
    assert load_dataset("iranian-churn").n_samples == 3
    assert (server.requests, cached.read_bytes()) == (2, CHURN)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"withheld": 500}, "broke off"),
        ({"status": 404}, "HTTP 404"),
        ({"body": b"<html>Please sign in</html>"}, "SHA-256"),
        ({"body": zipped("Customer Churn.csv", CHURN)[:-30]}, "SHA-256"),
        ({"body": zipped("Customer Churn.csv", CHURN + b"1,1\r\n")}, "SHA-256"),
        ({"body": zipped("other.csv", CHURN)}, "SHA-256"),
    ],
)
def test_a_bad_download_leaves_no_cache(server, small_churn, tmp_path, fault, reason):
    vars(server).update(fault)
    with pytest.raises(InputError, match=f"{reason}.*--local-copy"):
        load_dataset("iranian-churn")
    assert list((tmp_path / "cache").iterdir()) == []


def test_offline_the_message_says_where_to_get_the_file_and_how_to_pass_it(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/churn.zip"
        redirect(monkeypatch, "iranian-churn", url=url)
        with pytest.raises(
            InputError, match=f"no connection.*'Customer Churn.csv' from {url} .*--local-copy FILE"
        ):
            load_dataset("iranian-churn")


def test_a_local_copy_is_checked_and_needs_no_network(server, small_churn, saved):
    for copy in (saved(CHURN), saved(server.body, "archive.zip")):
        assert load_dataset(**load_dataset("iranian-churn", local_copy=copy).source).y.tolist() == [0, 1, 1]
    with pytest.raises(InputError, match="not the published"):
        load_dataset("iranian-churn", local_copy=saved(CHURN + b"1,1\r\n"))
    assert server.requests == 0


def test_a_cache_that_cannot_be_written_names_its_setting(small_churn, saved, monkeypatch):
    monkeypatch.setenv("HQNN_JAX_CACHE", str(saved("a file") / "cache"))
    with pytest.raises(InputError, match="HQNN_JAX_CACHE"):
        load_dataset("iranian-churn")
