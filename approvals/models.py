from enum import StrEnum

from django.db import models

from approvals.quorum import Requirement
from tenants.models import ID_LENGTH, ApiKey, Member, TenantObject


class ApprovalStatus(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    DENIED = "denied"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


class Approval(TenantObject):
    subject = models.CharField(max_length=ID_LENGTH)
    # A salted hash of exactly what is to be allowed.
    digest = models.CharField(max_length=64)
    revision = models.PositiveIntegerField(default=1)
    status = models.CharField(max_length=16, default=ApprovalStatus.PENDING.value)
    requirements = models.JSONField()
    expires_at = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True)

    class Meta:
        indexes = (
            models.Index(fields=["tenant", "status", "id"], name="approval_by_status"),
            models.Index(fields=["tenant", "id"], name="approval_by_tenant"),
        )
        constraints = (
            models.CheckConstraint(
                condition=models.Q(status="pending", closed_at=None)
                | (~models.Q(status="pending") & models.Q(closed_at__isnull=False)),
                name="approval_closed_unless_pending",
            ),
        )

    @property
    def needs(self) -> list[Requirement]:
        return [Requirement.model_validate(item) for item in self.requirements]

    @property
    def quorum(self) -> int:
        return max(requirement.quorum for requirement in self.needs)


class Vote(TenantObject):
    approval = models.ForeignKey(Approval, models.CASCADE, related_name="votes", db_index=False)
    revision = models.PositiveIntegerField()
    actor = models.CharField(max_length=ID_LENGTH)
    decision = models.CharField(max_length=8)
    # Indexes into the approval's requirements.
    counts_for = models.JSONField()
    # The subject's entry that records this vote and holds its note.
    seq = models.PositiveIntegerField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["approval", "revision", "actor"], name="vote_once"),)


class Token(TenantObject):
    """Lets its holder cast one vote, as one actor, on one revision of one request."""

    approval = models.ForeignKey(Approval, models.CASCADE, related_name="+")
    revision = models.PositiveIntegerField()
    hash = models.CharField(max_length=64, unique=True)
    # Its authority comes from the key that made it, or else the member, and ends with theirs.
    key = models.ForeignKey(ApiKey, models.CASCADE, null=True, related_name="+")
    member = models.ForeignKey(Member, models.SET_NULL, null=True, related_name="+")
    expires_at = models.DateTimeField()
    used_at = models.DateTimeField(null=True)
