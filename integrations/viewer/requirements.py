"""What Open3D needs from the machine. Without it, Open3D aborts the process."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module

from heal_label.errors import HealLabelError

_LIBRARIES = "libegl1 libgl1 libusb-1.0-0"
_INSTANCE_CREATE_INFO = 1


def require(needs_display: bool) -> None:
    try:
        import_module("open3d")
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError):
            raise HealLabelError(
                "The viewer needs Open3D. In heal-label's folder, run: pip install '.[viewer]'"
            ) from error
        raise HealLabelError(
            f"Open3D cannot be loaded: {error}. On Debian or Ubuntu, run: apt install {_LIBRARIES}"
        ) from error
    if sys.platform == "linux":
        if needs_display and not screen_px():
            raise HealLabelError(
                "There is no display to open a window on. Use a desktop or `ssh -X`, install xvfb "
                "for a virtual one, or write a picture with --screenshot out.png."
            )
        if not _has_vulkan():
            raise HealLabelError(
                "The viewer needs Vulkan, and finds no device for it. Install your graphics card's "
                "driver, or on Debian or Ubuntu: apt install libvulkan1 mesa-vulkan-drivers"
            )


@contextmanager
def renderer_silenced() -> Iterator[None]:
    """Open3D's renderer describes itself on stdout, which is for results, and has no switch."""
    sys.stdout.flush()
    original = os.dup(1)
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        ctypes.CDLL(None if os.name == "posix" else "ucrtbase").fflush(None)
        os.dup2(original, 1)
        os.close(original)


@cache
def screen_px() -> tuple[int, int] | None:
    """On Linux, and if there is a display."""
    if sys.platform != "linux":
        return None
    x11 = ctypes.CDLL("libX11.so.6")  # Open3D has loaded it
    x11.XOpenDisplay.restype = ctypes.c_void_p
    # Left open: a server whose last client leaves resets, and refuses others meanwhile.
    if not (display := ctypes.c_void_p(x11.XOpenDisplay(None))):
        return None
    return x11.XDisplayWidth(display, 0), x11.XDisplayHeight(display, 0)


def _has_vulkan() -> bool:
    try:
        vulkan = ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return False
    request = (ctypes.c_uint32 * 16)(_INSTANCE_CREATE_INFO)  # with no layer and no extension
    instance, devices = ctypes.c_void_p(), ctypes.c_uint32()
    if vulkan.vkCreateInstance(request, None, ctypes.byref(instance)):
        return False
    vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(devices), None)
    vulkan.vkDestroyInstance(instance, None)
    return devices.value > 0
