"""What the operator does to tenants."""

from typing import Annotated

from allauth.mfa.models import Authenticator
from django.db import IntegrityError, transaction
from pydantic import AfterValidator

from agents.administration import channels, keys, members
from ledger.writing import administering, record
from tenants import principals, signin
from tenants.destinations import Destination
from tenants.errors import Conflict, Fault, Invalid
from tenants.ids import new_id
from tenants.models import Tenant
from tenants.roles import Role
from tenants.scope import tenant_scope
from tenants.validation import Document, Email, Name


class NewTenant(Document):
    slug: Annotated[Name, AfterValidator(str.lower)]
    owner: Email


@transaction.atomic
def create_tenant(request: NewTenant) -> tuple[Tenant, str]:
    """The tenant, and its owner's API key."""
    try:
        tenant = Tenant.objects.create(id=new_id("ten"), slug=request.slug)
    except IntegrityError:
        raise Conflict(f"There is already a tenant '{request.slug}'.") from None
    by = principals.operator(tenant.slug)
    with tenant_scope(tenant.id), administering():
        record("tenant.created", tenant.id, by=by, config={"slug": tenant.slug})
        channels.open_callbacks()
        members.add_member(members.NewMember(email=request.owner, role=Role.OWNER), by=by)
        return tenant, keys.create_key_for(request.owner, keys.NewKey(name="owner", role=Role.OWNER), by=by)


def set_allowed(slug: str, destination: str, *, allowed: bool) -> list[str]:
    """Let one tenant's URLs reach a private destination, or stop them. Returns all that it may reach."""
    try:
        Destination.parse(destination)
    except ValueError as error:
        raise Invalid(Fault("", str(error))) from None
    by = principals.operator(slug)
    with tenant_scope(by.tenant.id), administering() as tenant:
        if (destination in tenant.egress_allow) != allowed:
            tenant.egress_allow = sorted({*tenant.egress_allow} ^ {destination})
            tenant.save(update_fields=["egress_allow"])
            kind = "egress.allowed" if allowed else "egress.disallowed"
            record(kind, tenant.id, by=by, config={"destination": destination})
        return list(tenant.egress_allow)


@transaction.atomic
def reset_second_factor(email: str) -> None:
    """The password goes too, which ends their sessions: one of them may be on the device that was lost."""
    user = signin.user_at(email)
    Authenticator.objects.filter(user=user).delete()
    user.set_unusable_password()
    user.save(update_fields=["password"])
    for slug, member in principals.memberships(user.id).items():
        with tenant_scope(member.tenant_id), administering():
            record("member.second_factor_reset", member.id, by=principals.operator(slug), user=user.id)
