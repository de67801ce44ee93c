import functools
import hashlib
import http.server
import threading
from dataclasses import replace

import pandas as pd
import pytest

from bayes_transfer import datasets
from bayes_transfer.datasets import corpora, multitask, ratings
from bayes_transfer.datasets.downloads import Download, fetch

CONTENT = b"a\n1\n2\n"


@pytest.fixture
def published(tmp_path):
    """A file on a loopback server, which lasts as long as `published.csv` does."""
    (tmp_path / "published.csv").write_bytes(CONTENT)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/published.csv"
        yield Download("set/file.csv", url, hashlib.sha256(CONTENT).hexdigest(), rows=2)
        server.shutdown()


def test_a_file_is_downloaded_once_to_the_home_in_the_environment(published, tmp_path, monkeypatch):
    monkeypatch.setenv("BAYES_TRANSFER_DATA", str(tmp_path / "home"))
    first = fetch(published, pd.read_csv, None)
    first["a"] = 0
    (tmp_path / "published.csv").unlink()
    assert fetch(published, pd.read_csv, None)["a"].tolist() == [1, 2]
    assert (tmp_path / "home/set/file.csv").read_bytes() == CONTENT


def test_a_download_with_the_wrong_checksum_is_not_kept(published, tmp_path):
    with pytest.raises(OSError, match="does not match"):
        fetch(replace(published, sha256="0" * 64), pd.read_csv, tmp_path)
    assert not list((tmp_path / "set").iterdir())


def test_a_failed_download_says_which_file_to_put_where(published, tmp_path):
    (tmp_path / "published.csv").unlink()
    with pytest.raises(OSError, match="Could not download") as error:
        fetch(published, pd.read_csv, tmp_path)
    assert published.url in str(error.value)
    assert str(tmp_path / "set" / "file.csv") in str(error.value)


def test_a_file_placed_by_hand_is_used_as_it_is_unless_rows_are_missing(published, tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / published.name).write_text("a\n8\n9\n")
    assert fetch(published, pd.read_csv, tmp_path)["a"].tolist() == [8, 9]
    (tmp_path / published.name).write_text("a\n8\n")
    with pytest.raises(ValueError, match="1 rows, not 2"):
        fetch(published, pd.read_csv, tmp_path)


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>" * 20])
@pytest.mark.parametrize(
    ("loader", "download"),
    [
        (datasets.fetch_newsgroups, corpora.NEWSGROUPS),
        (datasets.fetch_amazon_reviews, corpora.AMAZON),
        (datasets.fetch_movielens, ratings.MOVIELENS),
        (datasets.fetch_ilea_schools, multitask.ILEA),
        (datasets.fetch_landmine, multitask.LANDMINE),
    ],
)
def test_a_damaged_file_is_named_and_left_alone(loader, download, content, tmp_path):
    path = tmp_path / download.name
    path.parent.mkdir()
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        loader(data_home=tmp_path)
    assert path.read_bytes() == content
