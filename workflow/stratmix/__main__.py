"""python -m stratmix"""

from stratmix.cli import main

main()
