"""What runs in the user's own interpreter. Standard library only, and Python 3.8 or later."""
