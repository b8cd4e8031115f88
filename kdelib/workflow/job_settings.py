"""The subset of the settings that each job receives, and that its digest therefore covers."""

from collections.abc import Iterable

from kdelib.config.section import Stage
from kdelib.config.settings import EstimateConfig, Settings
from kdelib.core.estimators.spec import EstimatorSpec
from kdelib.io.sources.location import Source


def redact_source(settings: Settings) -> Settings:
    """Return `settings` without credentials or absolute paths in `data.source`.

    The source's content has a separate digest.
    """
    source = settings.data.source
    names = (
        Source(source).name
        if isinstance(source, str)
        else [Source(location).name for location in source]
    )
    return settings.update_data(source=names)


def build_job_settings(
    settings: Settings, stage: Stage, estimators: Iterable[EstimatorSpec] | None = None
) -> Settings:
    """Return `settings` redacted and restricted to `stage`, and to `estimators` if given.

    The keys of later stages have their defaults, so the job cannot use them by mistake.
    """
    settings = redact_source(settings).restrict_to_stage(stage)
    if estimators is None:
        return settings
    return settings.model_copy(
        update={"estimates": list(map(EstimateConfig.from_spec, estimators))}
    )
