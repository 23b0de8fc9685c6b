"""The ledger: what each sweep asked for, and what came of it."""
