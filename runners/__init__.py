"""The bundled studies' runners. They see the ledger only through `ledger.Cell`."""
