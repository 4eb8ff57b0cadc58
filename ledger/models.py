from django.db import models

from tenants.models import ID_LENGTH, TenantOwned


class Entry(TenantOwned):
    """An envelope. Triggers refuse to change or delete one; the other columns index its text."""

    subject = models.CharField(max_length=ID_LENGTH)
    seq = models.PositiveIntegerField()
    kind = models.CharField(max_length=64)
    at = models.DateTimeField()
    actor = models.CharField(max_length=ID_LENGTH)
    envelope = models.TextField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["subject", "seq"], name="entry_seq_once"),)
        indexes = (models.Index(fields=["tenant", "id"], name="entry_by_tenant"),)


class Payload(TenantOwned):
    """An entry's content, as the bytes that its commitment covers. It can be erased, never changed."""

    entry = models.OneToOneField(Entry, models.DO_NOTHING, primary_key=True, related_name="payload")
    family = models.CharField(max_length=16)
    salt = models.BinaryField()
    body = models.BinaryField()


class Leaf(TenantOwned):
    """An entry's place in its tenant's order. It is written with the entry, empty until that is sealed."""

    entry = models.OneToOneField(Entry, models.DO_NOTHING, primary_key=True, related_name="leaf")
    index = models.PositiveBigIntegerField(null=True)
    hash = models.BinaryField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=["tenant", "index"], condition=models.Q(index__isnull=False), name="leaf_index_once"
            ),
        )
        indexes = (models.Index(fields=["tenant", "entry"], condition=models.Q(index=None), name="leaf_unsealed"),)
