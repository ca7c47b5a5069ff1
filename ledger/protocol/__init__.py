"""Protocols: file to model to cells. Pure: nothing here touches a ledger or runs code."""
