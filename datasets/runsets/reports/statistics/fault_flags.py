"""The faults that show in a run without other runs, in words."""

from runsets.display import NO_OBJECTS
from runsets.errors import count
from runsets.reports.flags import Flag
from runsets.reports.statistics import checks
from runsets.reports.statistics.meter import Fault
from runsets.store.manifest import RunEntry

_NOUNS = {
    checks.BLACK_FRAMES: "all-black frame",
    checks.NAN: "NaN",
    checks.INFINITY: "infinite value",
}


def of_fault(run: RunEntry, fault: Fault) -> Flag:
    message = _what_happened(run, fault)
    places = []
    if run.examples > 1:
        places.append(f"example {fault.example}")
    if fault.frame is not None:
        places.append(f"frame {fault.frame}")
    if places:
        message += f", first at {', '.join(places)}"
    return Flag(
        run=run.name,
        kind=fault.kind,
        field=fault.path,
        message=message,
        example=fault.example,
        frame=fault.frame,
    )


def _what_happened(run: RunEntry, fault: Fault) -> str:
    if fault.kind in _NOUNS:
        return f"{count(fault.times, _NOUNS[fault.kind])} in {fault.path}"
    text = f"{fault.kind[:1].upper()}{fault.kind[1:]} in {fault.path}"
    if fault.kind == NO_OBJECTS and run.examples > 1:
        return f"{text}, in {fault.times:,} of {run.examples:,} examples"
    if fault.times > 1:
        return f"{text}, {fault.times:,} times"
    return text
