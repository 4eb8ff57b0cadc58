"""An OAuth provider that insists on PKCE, and rotates refresh tokens."""

from base64 import urlsafe_b64encode
from hashlib import sha256
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.target import Answer, Target


class Provider(Target):
    def __init__(self):
        super().__init__()
        self.issued, self.lifetime, self.refresh_token, self._asked = 0, 3600, None, {}

    @property
    def values(self):
        urls = {"authorization_url": f"{self.url}/authorize?prompt=consent", "token_url": f"{self.url}/token"}
        return urls | {"client_id": "us", "client_secret": "shh", "scope": "orders"}

    def usual(self, request):
        if request.method == "GET":
            self._asked = asked = dict(parse_qsl(urlsplit(request.path).query))
            back = urlencode({"code": "c0de", "state": asked["state"]})
            return Answer(b"", 302, {"Location": f"{asked['redirect_uri']}?{back}"})
        form = dict(parse_qsl(request.body.decode()))
        if form["grant_type"] == "authorization_code":
            challenge = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
            good = (challenge, form["redirect_uri"]) == (self._asked["code_challenge"], self._asked["redirect_uri"])
        else:
            good = form["refresh_token"] == self.refresh_token
        if not good or request.headers["Authorization"] != "Basic dXM6c2ho":
            return Answer({"error": "invalid_grant"}, 400)
        self.issued += 1
        self.refresh_token = f"refresh-MARKER-{self.issued}"
        tokens = {"access_token": f"access-MARKER-{self.issued}", "refresh_token": self.refresh_token}
        return Answer(tokens | {"expires_in": self.lifetime, "token_type": "Bearer"})
