"""The ledger, which is the record of a sweep, and its copy in MLflow."""
