"""The conversation log, its exports, the audit log and retention."""
