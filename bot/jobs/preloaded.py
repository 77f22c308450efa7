"""For the process that jobs are forked from: all that each of them would otherwise do for itself."""

import gc
from importlib import import_module
from pkgutil import walk_packages

from bot.text.templating import compile_shipped
from rewriters.version import analyser_digest

gc.set_threshold(200_000)  # modules and syntax trees are many small objects, and a job is short-lived
for _package in map(import_module, ("rewriters", "bot.propose", "bot.repo")):
    for _module in walk_packages(_package.__path__, f"{_package.__name__}."):
        import_module(_module.name)
for _name in ("bot.service.task", "bot.watch.inspection", "git", "libcst.native"):
    import_module(_name)
compile_shipped()
analyser_digest()
gc.freeze()
