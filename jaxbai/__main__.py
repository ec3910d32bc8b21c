from jaxbai.cli import main

main()
