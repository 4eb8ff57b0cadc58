"""A tenant's secrets: encrypted at rest, and opened only for a host that they were stored for."""

from django.utils import timezone

from tenants import jsontext
from tenants.destinations import host_listed, host_of
from tenants.encryption import Undecryptable, decrypt, encrypt
from tenants.ids import new_id
from tenants.models import Secret


class SecretUnavailable(Exception):
    pass


def store(name: str, value: str, hosts: list[str]) -> Secret:
    secret = Secret.objects.filter(name=name).first() or Secret(id=new_id("sec"), name=name)
    secret.hosts = hosts
    secret.ciphertext = encrypt(value, context=_context(secret))
    secret.updated_at = timezone.now()
    secret.save()
    return secret


def reveal(name: str, url: str) -> str:
    """The value of a secret that is about to be sent to `url`."""
    secret = Secret.objects.filter(name=name).first()
    if secret is None:
        raise SecretUnavailable(f"There is no secret '{name}'. An admin can add it with POST secrets.")
    if not host_listed(url, secret.hosts):
        raise SecretUnavailable(f"The secret '{name}' may not be sent to {host_of(url)}. An admin can list that host.")
    try:
        return decrypt(secret.ciphertext, context=_context(secret))
    except Undecryptable as error:
        raise SecretUnavailable(f"The secret '{name}' cannot be read: {error}.") from None


def _context(secret: Secret) -> str:
    return jsontext.dumps(["secret", secret.tenant_id, secret.name, secret.hosts])
