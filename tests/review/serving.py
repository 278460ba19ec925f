"""`uavit review` within a test's own process."""

import socket
import threading

from werkzeug.serving import make_server

from scripts.review.guard import HOST, Guard
from scripts.review.server import make_app
from scripts.study import Study

GUARD = Guard("secret", 80)
TOKEN = GUARD.token


def review_client(folder, **options):
    """A client that sends its token."""
    client = make_app(Study(folder), GUARD, **options).test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"token {TOKEN}"
    return client


def edit(client, subject, kind, **fields):
    """The answer to an edit of the subject as it is now."""
    revision = client.get("/subject", query_string={"name": subject}).json["revision"]
    return client.post("/edit", json={"subject": subject, "kind": kind, "revision": revision} | fields)


class Server:
    """It keeps its port from one start to the next."""

    def __init__(self):
        self.port, self.running = 0, None

    def start(self, folder, reader="Reader 1", read="main"):
        """Returns the address that `uavit review` would print."""
        with socket.create_server((HOST, self.port)) as listener:
            self.port = listener.getsockname()[1]
            guard = Guard.of(folder, read, reader, self.port)
            app = make_app(Study(folder), guard, reader, read)
            self.running = make_server(HOST, self.port, app, threaded=True, fd=listener.fileno())
        self.thread = threading.Thread(target=self.running.serve_forever, args=[0.01])
        self.thread.start()
        return f"http://{HOST}:{self.port}/?token={guard.token}"

    def stop(self):
        if self.running:
            self.running.shutdown()
            self.thread.join()
        self.running = None
