"""provenance.json: the inputs of an output directory, and the hashes of the files kdelib wrote."""

import json
from collections.abc import Mapping
from typing import Any

from kdelib.io.privacy import withhold_values
from kdelib.workflow.digests import compute_code_digest, compute_digest, get_versions
from kdelib.workflow.job_settings import redact_source
from kdelib.workflow.plan import OutputDirectory, Plan

FORMAT_VERSION = 3


def build_provenance_metadata(plan: Plan, directory: OutputDirectory) -> dict[str, Any]:
    """Return the keys of the provenance of `directory` that are known before its jobs run.

    All values of `data.where` are withheld, since only the data shows which could name a person.
    """
    metadata: dict[str, Any] = {"format": FORMAT_VERSION, "analysis": directory.name}
    if settings := plan.analyses.get(directory.name):
        sources = [
            {"name": fingerprint.source.name, "sha256": fingerprint.sha256}
            for fingerprint in plan.get_fingerprints(directory.name)
        ]
        metadata |= {"source": sources[0]} if len(sources) == 1 else {"sources": sources}
        metadata["settings"] = redact_source(settings).model_dump(mode="json")
        where = settings.data.where
        metadata["settings"]["data"]["where"] = withhold_values(where, columns=where)
    else:
        metadata["analyses"] = list(plan.analyses)
    if directory.is_root:
        metadata["composites"] = [
            composite.model_dump(mode="json") for composite in plan.config.composites
        ]
        metadata["tables"] = [table.model_dump(mode="json") for table in plan.config.tables]
    return metadata | {
        "versions": get_versions(),
        "code": compute_code_digest(include_figures=True),
    }


def build_provenance(
    plan: Plan, directory: OutputDirectory, output_hashes: Mapping[str, str]
) -> bytes:
    """Return provenance.json for `directory`, whose jobs have run and made `output_hashes`."""
    metadata = build_provenance_metadata(plan, directory)
    if directory.name in plan.analyses:
        summary = plan.build_summary_job(directory.name).artifact.load().value
        metadata["settings"]["data"]["where"] = summary.public_where
    return encode_provenance(metadata, output_hashes)


def encode_provenance(metadata: Mapping[str, Any], output_hashes: Mapping[str, str]) -> bytes:
    """Return provenance.json: `metadata`, `output_hashes` and a checksum that detects edits."""
    provenance = {**metadata, "outputs": dict(sorted(output_hashes.items()))}
    provenance["checksum"] = compute_digest(provenance)
    return json.dumps(provenance, indent=2, ensure_ascii=False).encode() + b"\n"
