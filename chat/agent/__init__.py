"""The tool loop: requests a reply, executes its calls and repeats. It uses no ORM, HTML or sockets."""
