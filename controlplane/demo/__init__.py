"""The sample tenant, and the shop that its agent acts on."""
