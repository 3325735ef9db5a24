"""Pages, the REST API, the socket and rendering."""
