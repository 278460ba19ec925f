from scripts.review.server import make_app
from scripts.study import ResultFolder

TOKEN = "secret"


def review_client(folder):
    """A client of `uavit review` that sends its token."""
    client = make_app(ResultFolder(folder), TOKEN).test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"token {TOKEN}"
    return client
