from loadsmith.cli.main import main

main()
