from scripts.review.server import make_app
from scripts.study import Study

TOKEN = "secret"


def review_client(folder, **options):
    """A client of `uavit review` that sends its token."""
    client = make_app(Study(folder), TOKEN, **options).test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"token {TOKEN}"
    return client
