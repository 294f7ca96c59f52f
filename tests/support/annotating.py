"""Playing the annotator through Label Studio's API."""

from heal_label.integrations.label_studio.stand_in import StandIn


def annotator_for(studio, workspace):
    return StandIn(studio, workspace.status().project_id)


def as_served(task):
    return task["predictions"][0]["result"]


def queued(workspace):
    return [entry for entry in workspace.queue() if entry.state == "queued"]
