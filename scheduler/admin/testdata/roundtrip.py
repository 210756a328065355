"""Enqueues a job over HTTP and receives its webhook, with the standard library alone.

Prints the port that it listens on, reads the queue's address from standard input,
and prints the body of the first webhook whose signature is good.
"""
import base64, hmac, http.server, json, os, sys, time, urllib.request


def verified(headers, body):
    key = base64.b64decode(os.environ["NOTIFY_SECRET"].removeprefix("whsec_"))
    sent = headers["webhook-timestamp"]
    signed = f"{headers['webhook-id']}.{sent}.".encode() + body
    expected = "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    good = any(hmac.compare_digest(expected, given) for given in headers["webhook-signature"].split())
    return good and abs(time.time() - int(sent)) < 300


class Receiver(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        good = verified(self.headers, body)
        print(body.decode() if good else "the signature is wrong")
        self.send_response(204 if good else 401)
        self.end_headers()


server = http.server.HTTPServer(("127.0.0.1", 0), Receiver)
print(server.server_port, flush=True)
request = urllib.request.Request(
    sys.stdin.readline().strip() + "/api/jobs",
    data=json.dumps({"worker": "notify", "args": {"user": 9007199254740993}}).encode(),
    headers={"Authorization": "Bearer " + os.environ["LANEWAY_TOKEN"], "Idempotency-Key": "once"},
)
with urllib.request.urlopen(request) as response:
    assert response.status == 201 and json.load(response) == {"id": 1, "duplicate": False}
server.handle_request()
