from dolq_engine.cli.main import main

main()
