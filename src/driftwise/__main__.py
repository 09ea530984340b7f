"""`python -m driftwise`."""

from driftwise.cli.main import main

main()
