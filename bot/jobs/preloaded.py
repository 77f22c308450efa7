"""For the process that jobs are forked from: all that each of them would otherwise import for itself."""

from importlib import import_module
from pkgutil import walk_packages

import rewriters

_ANALYSIS = [module.name for module in walk_packages(rewriters.__path__, "rewriters.")]

for _name in ("bot.service.task", "bot.watch.inspection", *_ANALYSIS, "git"):
    import_module(_name)
