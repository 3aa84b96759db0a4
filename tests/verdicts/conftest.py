import importlib
import pkgutil

from tests.verdicts import mutants

for module in pkgutil.iter_modules(mutants.__path__, f"{mutants.__name__}."):
    importlib.import_module(module.name)
for name in ("legal", "side_requests", "combined", "hostile", "misleading"):
    importlib.import_module(f"tests.verdicts.{name}")
