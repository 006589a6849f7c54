from xformer_lab.cli.main import main

main()
