"""What each step did. `problems` names the files or tasks that it had to leave out, and why."""

from dataclasses import dataclass, field


@dataclass
class Added:
    new: int = 0
    known: int = 0
    moved: int = 0
    """Of the known frames, those whose file was found in a new place."""
    changed: int = 0
    """Of the new frames, those whose file had held another."""
    labelled: int = 0
    validation: int = 0
    """Of the labelled frames, those of the validation split."""
    partial: int = 0
    """And those that count as partly labelled."""
    partial_held_out: int = 0
    """Of these, those that are not for training either."""
    completed: int = 0
    """Frames whose label had been partial."""
    reserved: int = 0
    """Frames without labels that this `add` has set aside for validation."""
    labelled_in_gaps: int = 0
    """All the workspace's labelled frames that lie too near a reserved one to be trained on."""
    picked_from_validation: int = 0
    """Those that `val.txt` lists, and that went to training as they were named one by one."""
    overruled: int = 0
    """Frames whose label had come from somewhere else."""
    unknown_classes: dict[str, int] = field(default_factory=dict)
    """How many boxes have each name that is not among the workspace's classes."""
    unlabelled_classes: list[str] = field(default_factory=list)
    """The workspace's classes that some of these frames do not count as labelled for."""
    tilted_boxes: int = 0
    """Those that leant by more than 5°, and were stood upright."""
    intensity_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """By source: what is read as 0 and as 1."""
    black: int = 0
    """Frames whose intensity stays within 0 to 1 in a source that goes far higher."""
    recentred: int = 0
    """Frames in map coordinates, which were shifted to the origin."""
    mounts: dict[str, tuple[float, ...]] = field(default_factory=dict)
    reach_m: int | None = None
    """These two are what the preset `auto` found: by source, and for the workspace."""
    ground_offset_m: float = 0.0
    """How far the ground lies above where the model expects it."""
    outside_share: float = 0.0
    """Of a sample of the points, those that lie outside the region that is scored and labelled."""
    problems: list[str] = field(default_factory=list)


@dataclass
class Scored:
    second_view: str | None
    """None for detections made elsewhere."""
    scored: int = 0
    screened: int = 0
    """By the first stage alone, for the cascade."""
    remaining: int = 0
    missing: int = 0
    """Frames whose file has gone or changed. Each is among the problems only the first time."""
    unknown_classes: dict[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


@dataclass
class Pulled:
    labels: int = 0
    boxes: int = 0
    doubtful_boxes: int = 0
    partial: int = 0
    """Of the labels."""
    rejected_boxes: int = 0
    unchecked_boxes: int = 0
    """A model's, which were left as they were in tasks that are partly done, and do not count."""
    skipped: int = 0
    deleted: int = 0
    adopted: int = 0
    """Tasks that the database had no record of, as after it was restored."""
    retracted: int = 0
    """Labels whose annotation was deleted."""
    given_up: list[str] = field(default_factory=list)
    """Frames that have now been skipped too often."""
    disagreements: dict[str, int] = field(default_factory=dict)
    """For frames with several annotations that differ: in how many boxes."""
    overruled: list[str] = field(default_factory=list)
    """Frames whose label stands: a reviewer's against older boxes, or a whole against a partial."""
    written_back: int = 0
    """Tasks that now show a reviewer's label."""
    problems: list[str] = field(default_factory=list)


@dataclass
class Pushed:
    url: str
    without_model: bool
    pulled: Pulled
    """A push looks at the tasks first, and keeps whatever is finished."""
    pushed: int = 0
    waiting: int = 0
    reranked: int = 0
    unscored: int = 0
    """Frames of the pool that were not considered, as the current model has not scored them."""
    problems: list[str] = field(default_factory=list)


@dataclass
class Trained:
    round: int
    model: str
    frames: int
    epochs: int | None
    minutes: float | None
    """The time budget, if it had one in place of `epochs`."""
    is_resumed: bool
    mean_ap: float | None
    mean_ap_before: float | None
    """Both on the validation frames, if there are any."""
    objection: str | None
    """Why the new model has not become the current one."""
    mined_boxes: int | None = None
    """The teacher's, if some labels were partial. They are model-labelled, and in no label."""
    unmined_classes: list[str] = field(default_factory=list)


@dataclass
class Cycled:
    pulled: Pulled
    trained: Trained | None
    scored: Scored | None
    pushed: Pushed
    problems: list[str] = field(default_factory=list)


@dataclass
class Exported:
    folder: str
    frames: int = 0
    partial_left_out: int = 0
    unlabelled_classes: list[str] = field(default_factory=list)
    """The workspace's classes that no frame was labelled for, and that the export thus lacks."""
    problems: list[str] = field(default_factory=list)


@dataclass
class Renamed:
    old: str
    new: str
    boxes: int
    """In the current labels."""


@dataclass
class BackedUp:
    file: str
    labels: int


@dataclass
class Restored:
    file: str
    labels: int
    replaced: str | None
    """Where the database that was there before has been put."""


@dataclass
class Suspect:
    frame: str
    name: str
    suspicion: float
    cause: str | None
    """Its likeliest mistake."""


@dataclass
class Audited:
    without_model: bool
    frames: list[Suspect] = field(default_factory=list)
    """Likeliest first, but those that a reviewer has checked come last."""
    problems: list[str] = field(default_factory=list)


@dataclass
class Check:
    subject: str
    is_fine: bool
    finding: str


@dataclass
class Diagnosis:
    checks: list[Check]


@dataclass
class Noted:
    """What `serve` has to say between the steps."""

    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


Report = (
    Added
    | Scored
    | Pulled
    | Pushed
    | Trained
    | Cycled
    | Exported
    | Audited
    | Renamed
    | BackedUp
    | Restored
    | Noted
)


def problems_of(report: Report) -> list[str]:
    """Those of the report and of the reports within it, each once."""
    found = list(getattr(report, "problems", []))
    for part in vars(report).values():
        found += problems_of(part) if isinstance(part, Report) else []
    return list(dict.fromkeys(found))
