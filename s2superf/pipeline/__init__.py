"""A run's stages: plan, read, survey, calibrate, solve and publish.

Each stage's file holds both its halves: how the client cuts it into orders, and the task that a
worker carries out. A task goes from the store to the store, and may safely run twice.
"""
