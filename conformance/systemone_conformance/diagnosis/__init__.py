"""Finding the cause of a failure, by asking a fresh server more. It never changes whether a check has failed.

probes.py does it for a request to a probe or a user's model, and replicas.py for a trial. root_causes.py then counts
the failures that cannot tell why under those that can.
"""
