"""Writes the generated files. Run it from the top of the checkout: python -m deploy.generate"""

from deploy.generate.files import DEPLOY, generated

for name, text in generated().items():
    (DEPLOY / name).write_text(text)
    print(f"wrote deploy/{name}")
