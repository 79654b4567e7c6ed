import http.server
import threading

import pytest

from tasks.table.download import SOURCES, download
from tff_health.errors import UserError


class Publisher(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        behaviour = self.path.split("/")[1]
        body = {"nhanes": b"HEADER RECORD***", "moved": b"<html>"}.get(behaviour, b"63,1,4\n")
        self.send_response(404 if behaviour == "absent" else 200)
        self.send_header("Content-Length", str(len(body) + (behaviour == "cut")))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def url(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Publisher) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(("name", "count"), [("heart", 4), ("nhanes", 17)])
def test_files_are_fetched_once(tmp_path, url, name, count):
    download(name, tmp_path / name, base_url=f"{url}/{name}")
    download(name, tmp_path / name, base_url=f"{url}/absent")
    assert sorted(path.name for path in (tmp_path / name).iterdir()) == sorted(SOURCES[name].files)
    assert len(SOURCES[name].files) == count


@pytest.mark.parametrize(
    ("behaviour", "message"), [("absent", "404"), ("cut", "incomplete"), ("moved", "not the data")]
)
def test_a_failed_download_leaves_nothing(tmp_path, url, behaviour, message):
    with pytest.raises(UserError, match=message):
        download("heart", tmp_path / "heart", base_url=f"{url}/{behaviour}")
    assert not list(tmp_path.iterdir())
