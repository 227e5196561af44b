"""A mail server that insists on STARTTLS and a password, and prints each message as one line of JSON."""

import email
import email.policy
import json
import socket
import ssl
import sys

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult


class Printer:
    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        print(json.dumps({"to": envelope.rcpt_tos, "headers": dict(message.items()), "text": message.get_content()}), flush=True)
        return "250 OK"


def authenticate(server, session, envelope, mechanism, login):
    return AuthResult(success=(login.login, login.password) == (b"me@example.com", b"the password"), handled=False)


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(*sys.argv[1:3])
with socket.create_server(("127.0.0.1", 0)) as spare:
    port = spare.getsockname()[1]
Controller(Printer(), hostname="127.0.0.1", port=port, tls_context=tls, require_starttls=True, auth_required=True, authenticator=authenticate).start()
print(port, flush=True)
sys.stdin.read()
