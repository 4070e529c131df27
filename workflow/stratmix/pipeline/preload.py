"""The imports of the worker server, which every job inherits."""

import gc
from importlib import import_module

MODULES = (
    "arviz_base",  # First, because it inspects every module that is already loaded.
    "stratmix.pipeline.steps.models",
    "stratmix.pipeline.steps.publish",
    "stratmix.pipeline.steps.studies",
    "stratmix.pipeline.summary",
    # These are imported lazily, but every analysis needs them in several jobs.
    "arviz_stats",
    "cmdstanpy",
    "matplotlib.backends.backend_agg",
    "matplotlib.backends.backend_pdf",
)

# Imports create almost no garbage. Freezing makes each job's collector skip their objects, whose memory stays shared.
gc.disable()
try:
    for name in MODULES:
        import_module(name)
finally:
    gc.freeze()
    gc.enable()
