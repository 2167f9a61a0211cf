"""What a row is: features, batches, and the rules that read, validate and type a value."""
