"""What a report says around the evidence: the warnings, the time, and what the run was made of."""

from collections import Counter, defaultdict
from typing import Any

from hqnn_jax.experiments import Record, Result
from hqnn_jax.findings import Finding

_SEVERITIES = ("error", "warning", "info")


def warnings_of(result: Result) -> list[tuple[str, Finding]]:
    """What each is about, and the finding; the gravest first."""
    record = result.record
    found = [(name, finding) for name, data in record.datasets.items() for finding in data.findings]
    found += _failures(record) + _changed_packages(record) + result.findings()
    return sorted(found, key=lambda entry: _SEVERITIES.index(entry[1].severity))


def seconds_by_condition(record: Record) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    for key, fit in record.fits.items():
        seconds[key.condition if key.trial is None else f"{key.condition} (tuning)"] += fit.seconds
    return seconds


def machine_facts(record: Record) -> dict[str, str]:
    environment = record.environment
    engines = dict.fromkeys(
        f"{layer['device']} ({layer['engine']} engine)" if layer["engine"] else layer["device"]
        for fit in record.fits.values()
        for layer in fit.circuits
    )
    versions = {"Python": environment["python"], **environment["packages"]}
    facts = {
        "platform": f"{environment['platform']}, {environment['cpu_count']} cores",
        "devices": f"{environment['n_devices']} × {environment['accelerator']}",
        "circuits": ", ".join(engines),
        "precision": record.execution["precision"],
        "fits per batch": str(record.execution["fits_per_batch"]),
        "versions": ", ".join(f"{name} {version}" for name, version in versions.items() if version),
    }
    return {name: text for name, text in facts.items() if text}


def data_facts(record: Record) -> dict[str, str]:
    """A report may be published, so it gives each dataset's hash and not its path."""
    facts = {}
    for name, data in record.datasets.items():
        task = f"{len(data.classes)} classes" if data.classes else data.task
        if data.task == "binary":
            task = f"{int(data.y.sum()):,} positive ({data.classes[1]})"
        facts[name] = f"{len(data.y):,} rows, {data.n_features:,} features, {task}; SHA-256 {data.sha256}"
    return facts


def design_facts(record: Record) -> dict[str, str]:
    settings = {name: record.settings[name] for name in ("splits", "n_seeds", "seed", "tuning")}
    return {name: _as_call(value) for name, value in settings.items() if value is not None}


def condition_facts(record: Record) -> dict[str, str]:
    return {name: _as_call(record.settings["conditions"][name]) for name in record.conditions}


def _failures(record: Record) -> list[tuple[str, Finding]]:
    reasons = defaultdict(list)
    for key, fit in record.fits.items():
        if fit.failed:
            reasons[key.dataset, key.condition, key.trial is not None].append((key.split, fit.reason))
    totals = Counter((key.dataset, key.condition, key.trial is not None) for key in record.fits)
    found = []
    for (dataset, condition, tuning), failed in reasons.items():
        count = f"{len(failed)} of {totals[dataset, condition, tuning]} {'tuning fits' if tuning else 'fits'}"
        message = f"{count} of {condition} failed, first on split {failed[0][0]}: {failed[0][1]}."
        found.append((dataset, Finding("FITS_FAILED", "warning" if tuning else "error", message)))
    return found


def _changed_packages(record: Record) -> list[tuple[str, Finding]]:
    occasions = {
        "The run was resumed": record.execution.get("resumed_with", {}),
        "This report was computed": record.changed_packages,
    }
    found = []
    for occasion, changed in occasions.items():
        if changed:
            versions = ", ".join(f"{name} {now} in place of {then}" for name, (then, now) in changed.items())
            found.append(("packages", Finding("PACKAGES_CHANGED", "warning", f"{occasion} with {versions}.")))
    return found


def _as_call(described: Any) -> str:
    """Settings, as `settings.describe` stored them, written like the Python that made them."""
    match described:
        case {"class": name, "arguments": arguments}:
            given = (f"{key}={_as_call(value)}" for key, value in arguments.items() if value is not None)
            return f"{name}({', '.join(given)})"
        case {"mapping": pairs}:
            return "{" + ", ".join(f"{_as_call(key)}: {_as_call(value)}" for key, value in pairs) + "}"
        case {"object": text} | {"float": text}:
            return str(text)
        case {"tuple": items} | {"array": items} | {"partial": items}:
            return _as_call(items)
        case list():
            return f"[{', '.join(map(_as_call, described))}]"
    return repr(described)
