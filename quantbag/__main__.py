from quantbag.cli import main

main()
