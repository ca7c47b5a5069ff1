"""The TUI's supply of answers, worked out in other processes so that no key waits for one."""
