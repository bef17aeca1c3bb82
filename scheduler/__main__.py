from scheduler.cli.main import main

main(prog_name="berth")
