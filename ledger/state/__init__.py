"""What the chain's rows add up to. Pure, so a ledger and a bundle are read alike."""
