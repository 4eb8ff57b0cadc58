from django.db import migrations

from ledger.triggers import refuse


class Migration(migrations.Migration):
    dependencies = [("ledger", "0001_initial")]

    operations = [refuse("ledger_entry", "UPDATE", "DELETE"), refuse("ledger_payload", "UPDATE")]
