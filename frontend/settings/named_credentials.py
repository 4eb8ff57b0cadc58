"""Credentials that tools sign in with."""

from collections.abc import Iterator

from agents.administration import credentials
from frontend import forms
from frontend.forms import Form, Values
from frontend.pages import Done, TenantPage
from tenants.validation import validate


class CredentialForm(Form):
    name = forms.Line("Name", "A tool names it in `credential`.", required=True)
    hosts = forms.Words("Hosts", "It is sent only to these.", required=True, example="api.example.com")
    capsules = forms.Words("Only these capsules", "Blank for no such limit.")


class BearerForm(CredentialForm):
    token = forms.Secret("Token", required=True)


class BasicForm(CredentialForm):
    username = forms.Line("User name", required=True)
    password = forms.Secret("Password", strip=False)


class ClientForm(CredentialForm):
    token_url = forms.Line("Token URL", required=True)
    client_id = forms.Line("Client id", required=True)
    client_secret = forms.Secret("Client secret", required=True)
    scope = forms.Line("Scope")
    audience = forms.Line("Audience")
    client_auth = forms.Choice("Send the secret in", [("basic", "The Authorization header"), ("body", "The body")])


class GitHubForm(CredentialForm):
    app_id = forms.Line("App's client id", required=True)
    installation_id = forms.Line("Installation id", required=True)
    api_url = forms.Line("API address", "For GitHub Enterprise Server.", example="https://api.github.com")
    private_key = forms.SecretText("Private key", "The whole .pem file.", required=True, code=True)


_TYPES: dict[str, tuple[str, type[Form]]] = {
    "bearer": ("A bearer token", BearerForm),
    "basic": ("A user name and password", BasicForm),
    "oauth_client": ("OAuth client credentials", ClientForm),
    "github_app": ("A GitHub App", GitHubForm),
}


class Credentials(TenantPage):
    template, section = "credentials", "Settings"

    def context(self) -> Values:
        rows = credentials.visible_credentials(by=self.by).order_by("name")
        return {"credentials": list(map(credentials.describe, rows)), "types": {t: _TYPES[t][0] for t in _TYPES}}

    def forms(self) -> Iterator[Form]:
        for type, (_, kind) in _TYPES.items() if self.may["administer"] else ():
            form = self.form(kind, type)
            form.places = {f"/values/{name}": name for name in form.fields}
            yield form

    def do_save(self, values: Values) -> Done:
        about = {name: values.pop(name, None) for name in CredentialForm.base_fields}
        request = validate(credentials.NewCredential, about | {"type": self.submitted, "values": values})
        credentials.put_credential(request, by=self.by)
        return "The credential is stored."

    def press_delete(self, values: Values) -> Done:
        credentials.delete_credential(values["name"], by=self.by)
        return "The credential is deleted."
