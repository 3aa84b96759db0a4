from dsh_reference.cli import main

main()
