from jaxbai.cli import script

script()
