"""The pages of policy, budgets and the emergency stop."""
