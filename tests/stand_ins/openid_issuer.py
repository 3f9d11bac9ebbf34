"""An OpenID Connect issuer for one client, with the code flow and PKCE. Whoever asks may be whom they type."""

import base64
import hashlib
import json
import secrets
import time
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

ISSUER, CLIENT, SECRET, CALLBACK = "http://head:8900", "portal", "hush-client", "https://head/oauth2/callback"
KEY = rsa.generate_private_key(65537, 2048)
CODES = {}


def encoded(content):
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()


def id_token(asked):
    claims = {"iss": ISSUER, "aud": CLIENT, "sub": "1", "exp": int(time.time()) + 300}
    claims |= {"preferred_username": asked["name"], "nonce": asked.get("nonce", "")}
    signed = ".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "RS256", "kid": "1"}, claims))
    return f"{signed}.{encoded(KEY.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"


class Issuer(BaseHTTPRequestHandler):
    def answer(self, status, content, **headers):
        self.send_response(status)
        kind = "text/html" if isinstance(content, str) else "application/json"
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((content if isinstance(content, str) else json.dumps(content)).encode())

    def do_GET(self):
        url = urlsplit(self.path)
        asked = dict(parse_qsl(url.query))
        if url.path == "/.well-known/openid-configuration":
            places = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
            self.answer(200, {"issuer": ISSUER, **{key: f"{ISSUER}/{path}" for key, path in places.items()}})
        elif url.path == "/keys":
            modulus = encoded(KEY.public_key().public_numbers().n.to_bytes(256, "big"))
            self.answer(200, {"keys": [{"kty": "RSA", "kid": "1", "alg": "RS256", "e": "AQAB", "n": modulus}]})
        elif (asked.get("client_id"), asked.get("redirect_uri")) != (CLIENT, CALLBACK):
            self.answer(400, {"error": "invalid_request"})
        elif "name" not in asked:
            kept = "".join(f'<input type=hidden name={key} value="{escape(text)}">' for key, text in asked.items())
            self.answer(200, f"<form>{kept}<input name=name aria-label=Who></form>")
        else:
            CODES[code := secrets.token_hex()] = asked
            self.answer(302, "", Location=f"{CALLBACK}?{urlencode({'code': code, 'state': asked['state']})}")

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        asked = CODES.pop(form["code"]) if form.get("client_secret") == SECRET else {}
        if asked.get("code_challenge") == encoded(hashlib.sha256(form["code_verifier"].encode()).digest()):
            self.answer(200, {"access_token": "x", "token_type": "Bearer", "id_token": id_token(asked)})
        else:
            self.answer(401, {"error": "invalid_client"})


ThreadingHTTPServer(("", 8900), Issuer).serve_forever()
