"""What can be told of a problem and its solution without a reference: scales and intervals."""
