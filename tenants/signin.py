"""Single-use sign-in links, which only the operator can make."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from tenants.errors import NotFound
from tenants.ids import credential_hash, new_credential
from tenants.models import SignInLink, User

LIFETIME = timedelta(hours=24)


def user_at(email: str) -> User:
    user = User.objects.filter(email=email.strip().lower()).first()
    if user is None:
        raise NotFound(f"Nobody has the address {email}. Add them to a tenant first.")
    return user


def make_link(email: str) -> str:
    user, token = user_at(email), new_credential("cps")
    SignInLink.objects.create(hash=credential_hash(token), user=user, expires_at=timezone.now() + LIFETIME)
    return f"{settings.PUBLIC_URL}/sign-in/{token}"


def redeem_link(token: str) -> User | None:
    live = SignInLink.objects.filter(hash=credential_hash(token), expires_at__gt=timezone.now(), user__is_active=True)
    link = live.select_related("user").first()
    # Of two requests that both found the link, one deletes it.
    return link.user if link and live.delete()[0] else None
