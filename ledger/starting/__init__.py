"""Help before the freeze: a first protocol for a script, and how often its gates would pass."""
