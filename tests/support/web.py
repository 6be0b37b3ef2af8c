"""HTTP as a user's program would speak it, with no proxy in between."""

import http.client
import json
import ssl
from urllib.parse import urlsplit

from clusters import PATIENCE


def fetch(url, method="GET", body=None, token=None, secrets=None, **headers):
    """Returns the status and the body. A dict is sent as JSON, and JSON that comes is parsed."""
    parts = urlsplit(url)
    if secrets:
        context = ssl.create_default_context(cafile=secrets / "ca.crt")
        context.check_hostname = False
        context.load_cert_chain(secrets / "gradwell.crt", secrets / "gradwell.key")
        connection = http.client.HTTPSConnection(parts.netloc, timeout=PATIENCE, context=context)
    else:
        connection = http.client.HTTPConnection(parts.netloc, timeout=PATIENCE)
    if token is not None:
        headers["Authorization"] = f"Bearer {token}"
    try:
        target = parts.path + (f"?{parts.query}" if parts.query else "")
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, target, data, headers)
        response = connection.getresponse()
        text = response.read()
        is_json = response.getheader("Content-Type") == "application/json"
        return response.status, json.loads(text) if is_json else text.decode()
    finally:
        connection.close()


def answers(url, status=200, **options):
    """Whether it does so now. Nothing need be listening yet."""
    try:
        return fetch(url, **options)[0] == status
    except OSError:
        return False
