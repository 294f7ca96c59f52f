"""A frame's drawing in an Open3D scene, on screen or off."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import open3d as o3d
from open3d.visualization import rendering

from heal_label.arrays import Floats
from heal_label.integrations.viewer.editing import Editor
from heal_label.integrations.viewer.gui.changes import Changes
from heal_label.integrations.viewer.scene import drawing, pointing
from heal_label.integrations.viewer.scene.display import Display, Layer
from heal_label.integrations.viewer.scene.viewpoint import Viewpoint
from heal_label.review.case import Case

_CLOSE_UP_M = 25
_HANDLE_PX = 11
_DEPTH_M = 1000


class Stage:
    def __init__(self, scene: Any, scaling: float = 1) -> None:
        self._scene, self._scaling, self._changed = scene, scaling, Changes()
        self._line_counts: dict[str, int] = {}
        # Without post-processing, colours arrive as they are given, but for the background's.
        scene.view.set_post_processing(False)
        scene.set_background([*np.divide(drawing.BACKGROUND, 255) ** (1 / 2.2), 1])
        scene.set_lighting(scene.LightingProfile.NO_SHADOWS, [0, 0, -1])
        scene.view.set_sample_count(1)

    def show(self, case: Case, editor: Editor, display: Display) -> bool:
        """Returns whether anything has changed."""
        viewpoint, changed = display.viewpoint, self._changed
        is_sliced = math.isfinite(viewpoint.slice_m)
        depth_m = round(float(viewpoint.axes[2] @ viewpoint.target_m), 3)
        cut = is_sliced and (viewpoint.heading_rad, viewpoint.pitch_rad, viewpoint.slice_m, depth_m)
        point_px = 3 if viewpoint.span_m < _CLOSE_UP_M else 2
        points = case, display.colouring, cut, point_px
        boxes = case, editor.boxes, editor.selected, display.layers, cut, viewpoint.fov_rad
        if not changed("anything", viewpoint, points, boxes):
            return False
        if changed("points", *points):
            xyz_m, colours = case.scan.points[:, :3], drawing.point_colours(case, display.colouring)
            shown = viewpoint.shows(xyz_m) if is_sliced else slice(None)
            self._set_points("points", xyz_m[shown], colours[shown], point_px)
        if changed("guides", case, is_sliced, viewpoint.fov_rad):
            self._set_lines("guides", [] if is_sliced else [drawing.guides(case)], viewpoint)
        if changed("boxes", *boxes):
            self._set_lines("boxes", drawing.lines(case, editor, display), viewpoint)
        box = editor.box if Layer.BOXES in display.layers else None
        handles = [] if box is None else pointing.handles(box, viewpoint)
        places_m = np.reshape([x.place_m for x in handles], (-1, 3))
        self._set_points("handles", places_m, np.ones_like(places_m), _HANDLE_PX)
        self._look_from(viewpoint)
        return True

    def _look_from(self, viewpoint: Viewpoint) -> None:
        camera, (width_px, height_px) = self._scene.camera, viewpoint.size_px
        camera.set_projection(
            math.degrees(viewpoint.fov_rad),
            width_px / height_px,
            viewpoint.nearest_m,
            viewpoint.distance_m + _DEPTH_M,
            rendering.Camera.FovType.Vertical,
        )
        camera.look_at(viewpoint.target_m, viewpoint.eye_m, viewpoint.axes[1])

    def _set_points(self, name: str, xyz_m: Floats, colours: Floats, size_px: float) -> None:
        self._scene.remove_geometry(name)
        if len(xyz_m):
            cloud = o3d.t.geometry.PointCloud(_tensor(xyz_m))
            cloud.point.colors = _tensor(colours)
            material = rendering.MaterialRecord()
            material.shader, material.point_size = "defaultUnlit", size_px * self._scaling
            self._add(name, cloud, material)

    def _set_lines(self, name: str, groups: Iterable[drawing.Lines], viewpoint: Viewpoint) -> None:
        for index in range(self._line_counts.get(name, 0)):
            self._scene.remove_geometry(f"{name} {index}")
        # Open3D's shader widens lines by the focal length.
        scale = self._scaling * 2 * math.tan(viewpoint.fov_rad / 2)
        drawn = [x for x in groups if len(x.ends_m)]
        for index, lines in enumerate(drawn):
            pairs = np.arange(2 * len(lines.ends_m), dtype=np.int32).reshape(-1, 2)
            shape = o3d.geometry.LineSet(
                o3d.utility.Vector3dVector(lines.ends_m.reshape(-1, 3)),
                o3d.utility.Vector2iVector(pairs),
            )
            shape.paint_uniform_color(np.divide(lines.colour, 255))
            material = rendering.MaterialRecord()
            material.shader, material.line_width = "unlitLine", lines.width_px * scale
            self._add(f"{name} {index}", shape, material)
        self._line_counts[name] = len(drawn)

    def _add(self, name: str, shape: Any, material: Any) -> None:
        self._scene.add_geometry(
            name, shape, material, add_downsampled_copy_for_fast_rendering=False
        )


def _tensor(values: Floats) -> Any:
    return o3d.core.Tensor(np.ascontiguousarray(values, np.float32))
