"""Writing the labelled frames out for other tools."""

from collections import Counter
from pathlib import Path

from heal_label.errors import HealLabelError
from heal_label.formats import openpcdet
from heal_label.geometry.overlap import points_in_boxes
from heal_label.loop.reports import Exported
from heal_label.progress import Progress
from heal_label.workspace import frames, labels
from heal_label.workspace.store import Store

_SPLITS = "train", "val"


def export(store: Store, format_name: str, folder: Path, progress: Progress) -> Exported:
    """The format cannot say "unknown", so what nobody was asked about is left out."""
    if format_name != "openpcdet":
        raise HealLabelError(f"There is no export format {format_name!r}. Use openpcdet.")
    revisions = [labels.get(store, id_) for x in _SPLITS for id_ in labels.current_ids(store, x)]
    if not revisions:
        raise HealLabelError("There are no labels to export yet. Run `heal-label pull` first.")
    name_counts = Counter(frames.get(store, x.frame).name.casefold() for x in revisions)

    report = Exported(str(folder))
    written: dict[str, list[str]] = {split: [] for split in _SPLITS}
    for revision in progress(revisions, "Exporting"):
        frame = frames.get(store, revision.frame)
        if unasked := [name for name in store.settings.classes if name not in revision.classes]:
            report.problems.append(
                f"{frame.name} was not labelled for {', '.join(unasked)}, which would pass as "
                "background. To export it, take that out of the classes in heal-label.toml."
            )
            continue
        points = frames.load_points(store, frame)
        kept = revision.region.contains(points) | points_in_boxes(
            points, revision.boxes.geometry
        ).any(0)
        name = (
            frame.name
            if name_counts[frame.name.casefold()] == 1
            else f"{frame.name}_{frame.id[:8]}"
        )
        openpcdet.write_frame(folder, name, points[kept], revision.boxes)
        written[frame.split].append(name)
        report.frames += 1
    for split, names in written.items():
        openpcdet.write_split(folder, split, sorted(names))
    return report
