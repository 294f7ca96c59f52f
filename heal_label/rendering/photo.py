"""The camera's picture, with the boxes drawn into it."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from heal_label.formats.camera import Camera
from heal_label.formats.files import parsing
from heal_label.geometry.boxes import Boxes
from heal_label.geometry.cuboids import Cuboids
from heal_label.rendering.pen import GLOW_COLOUR, class_colour, font, letter_of

_MAX_WIDTH_PX = 1280


def draw_photo(
    camera: Camera,
    boxes: Boxes,
    classes: Sequence[str],
    marked: Sequence[Boxes] = (),
    is_numbered: bool = False,
) -> Image.Image | None:
    """Each of `marked` has its letter. None if there is no picture.

    Numbers suit only a picture that is drawn again after each edit, since edits change them.
    """
    if not camera.image or not Path(camera.image).is_file():
        return None
    with (
        parsing(camera.image, "a picture"),
        Image.open(camera.image, formats=["PNG", "JPEG"]) as file,
    ):
        file.thumbnail((_MAX_WIDTH_PX, _MAX_WIDTH_PX))
        picture = file.convert("RGB")
    draw, scale = ImageDraw.Draw(picture), picture.width / camera.size_px[0]

    def outline(box: Boxes, colour: str | tuple[int, ...], caption: str, is_above: bool) -> None:
        corners_m = Cuboids.of(box).moved(camera.camera_from_lidar).corners_m()[0]
        if not len(edges_px := camera.edges_px(corners_m) * scale):
            return
        for edge_px in edges_px:
            draw.line(edge_px.ravel().tolist(), colour, 2)
        (left, top), (right, bottom) = edges_px.min((0, 1)), edges_px.max((0, 1))
        place, anchor = (
            ((left + right) / 2, top if is_above else bottom),
            "md" if is_above else "ma",
        )
        if 0 < place[0] < picture.width and 0 < place[1] < picture.height:
            draw.text(place, caption, colour, font(28), anchor, stroke_width=2, stroke_fill="black")

    for index, conflict in enumerate(marked):
        outline(conflict[:1], GLOW_COLOUR, letter_of(index), is_above=False)
    for row, label in enumerate(boxes.labels):
        caption = str(row + 1) if is_numbered else ""
        outline(boxes[[row]], class_colour(classes.index(label)), caption, is_above=True)
    return picture
