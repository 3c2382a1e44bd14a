from locusfit.cli.main import main

main()
