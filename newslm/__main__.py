"""`python -m newslm`, which is how `torchrun` starts it."""

from newslm.cli import main

main()
