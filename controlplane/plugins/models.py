"""For a plugin's own Django models. A row of a `TenantOwned` table is read and made only for the tenant at hand."""

from tenants.models import TenantOwned

__all__ = ["TenantOwned"]
