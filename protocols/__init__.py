"""The bundled protocols and their prose, shipped as package data."""
