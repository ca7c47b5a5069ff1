"""What runs in the user's own interpreter. Standard library only, and Python 3.8 or later.

A forked cell pays for every page of memory that it touches, and for the fork hooks of `threading`
and `random`. So neither is imported here, and the path of a cell avoids Python-level wrappers.
"""
