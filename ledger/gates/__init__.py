"""The gate language: expressions over a stage's cells, and their statistics. Pure."""
