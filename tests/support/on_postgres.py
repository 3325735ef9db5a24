"""Runs a command with DATABASE_URL set to a temporary server: python -m tests.support.on_postgres make test"""

import os
import subprocess
import sys

from tests.support.servers import PostgresServer

if __name__ == "__main__":
    # pytest cannot drop its databases while server threads are connected. They are deleted with the server.
    options = {"PYTEST_ADDOPTS": f"{os.environ.get('PYTEST_ADDOPTS', '')} --reuse-db"}
    with PostgresServer() as postgres:
        status = subprocess.call(sys.argv[1:], env={**os.environ, **options, "DATABASE_URL": postgres.url})
    sys.exit(status)
