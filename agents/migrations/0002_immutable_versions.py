from django.db import migrations

from ledger.triggers import refuse


class Migration(migrations.Migration):
    dependencies = [("agents", "0001_initial"), ("ledger", "0002_append_only")]

    operations = [
        refuse("agents_capsuleversion", "UPDATE", "DELETE"),
        refuse("agents_policyversion", "UPDATE", "DELETE"),
    ]
