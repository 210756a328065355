#!/usr/bin/env python3
"""Enqueues a job over HTTP, and runs it when Laneway posts it back. Only the standard library is needed.

    export LANEWAY_TOKEN=$(openssl rand -hex 16) GREET_SECRET=$(openssl rand -base64 32)
    selfhost serve --config examples/python/laneway.yaml &
    python3 examples/python/client.py Ada
"""

import argparse
import base64
import hmac
import json
import os
import sys
import threading
import time
import urllib.error
import urllib.request
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def verified(headers, body):
    """Whether a request is signed with our secret, as Standard Webhooks says, and is recent."""
    key = base64.b64decode(os.environ["GREET_SECRET"].removeprefix("whsec_"))
    sent = headers.get("webhook-timestamp", "")
    signed = f"{headers.get('webhook-id', '')}.{sent}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(key, signed, "sha256"))
    given = headers.get("webhook-signature", "").encode().split()
    return any(hmac.compare_digest(expected, s) for s in given) and abs(time.time() - int(sent)) < 300


class Greeter(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if verified(self.headers, body):
            self.answer(200, f"Hello, {json.loads(body)['name']}")  # 2xx is done, and 5xx would be retried
        else:
            self.answer(401, "bad signature")

    def answer(self, status, text):
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def call(url, value=None):
    headers = {"Authorization": f"Bearer {os.environ['LANEWAY_TOKEN']}"}
    body = None
    if value is not None:
        body = json.dumps(value).encode()
        # With this key, sending the same request again makes no second job.
        headers |= {"Content-Type": "application/json", "Idempotency-Key": str(uuid.uuid4())}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=30) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        sys.exit(f"{url}: {error.code} {error.read().decode().strip()}")
    except urllib.error.URLError as error:
        sys.exit(f"{url}: {error.reason}; is selfhost serve running?")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", help="whom to greet")
    parser.add_argument("--laneway", default="http://127.0.0.1:7480", help="the server's address")
    parser.add_argument("--port", type=int, default=7481, help="the port in the worker's url")
    options = parser.parse_args()
    for variable in "LANEWAY_TOKEN", "GREET_SECRET":
        if not os.environ.get(variable):
            parser.error(f"set {variable} to the value that the server has")

    receiver = ThreadingHTTPServer(("127.0.0.1", options.port), Greeter)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()

    receipt = call(f"{options.laneway}/api/jobs", {"worker": "greet", "args": {"name": options.name}})
    while (job := call(f"{options.laneway}/api/jobs/{receipt['id']}"))["state"] in ("ready", "running"):
        time.sleep(0.05)
    print(f"job {job['id']} is {job['state']}: {job['error'] or job['output']}")
    return 0 if job["state"] == "done" else 1


if __name__ == "__main__":
    sys.exit(main())
