#!/usr/bin/env python
from chat.project.cli import main

if __name__ == "__main__":
    main()
