"""Code of the embedded model's subprocesses. It does not use Django, and the web process never imports it."""
