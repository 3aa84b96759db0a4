from dsh_tck.cli import main

main()
