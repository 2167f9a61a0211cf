"""Model versions and the ledger, on a folder or a bucket."""
