"""What differs between source databases, whichever driver reaches them.

It imports none of its modules: threads that import different ones at once would meet in a cycle.
"""
