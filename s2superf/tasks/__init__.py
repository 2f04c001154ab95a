"""What workers do, as plain functions from the store to the store. Each may safely run twice."""
