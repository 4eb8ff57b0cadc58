"""What stands above capsules: the tenant's policy, emergency stops, budgets and usage."""
