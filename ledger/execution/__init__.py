"""Running cells: workers claim, executors run and spool, the collector makes rows."""
