from morgen.cli import main

main(prog_name="morgen")
