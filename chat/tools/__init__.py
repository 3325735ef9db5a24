"""Tool definitions, the tool kinds, and the pipeline that every call passes. This package imports no ORM model."""
