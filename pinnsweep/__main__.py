from pinnsweep.cli import main

main()
