from django.db import models

from controlplane.plugins.models import TenantOwned


class Note(TenantOwned):
    key = models.CharField(max_length=64, unique=True)
    customer = models.CharField(max_length=100)
    text = models.TextField()
