"""A folder for `PYTHONPATH`: it holds only the `sitecustomize` that cells start with."""
