"""The risk of every learner, from one engine for each design."""

from importlib import import_module

from boundcalc.engines.engine import Engine
from boundcalc.model.instance import Instance


def engine_for(instance: Instance) -> Engine:
    """The `ENGINE` of the module that has the name of the inputs."""
    engine: Engine = import_module(f"{__name__}.{instance.parsed.inputs}").ENGINE
    if refusal := engine.unsupported(instance):
        raise refusal
    return engine
