"""`driftmon explain`: from an alert to its cause. This is the only place where the contents of messages are shown."""
