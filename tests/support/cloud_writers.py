"""Point clouds in each format, written by other libraries than those that read them."""

import laspy
import mcap.writer
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pypcd4

from tests.support import samples

NAMES = "x", "y", "z", "intensity"


def columns(values):
    return dict(zip(NAMES, values.T.copy(), strict=True))


def write_pcd(encoding):
    def write(path, values):
        pypcd4.PointCloud.from_xyzi_points(values).save(path, pypcd4.Encoding(encoding))

    return write


def write_las(path, values):
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.scales, header.offsets = [0.001] * 3, values[0, :3].round()
    las = laspy.LasData(header)
    las.x, las.y, las.z = np.float64(values[:, :3].T)
    las.intensity = values[:, 3].round()
    las.write(path)


def write_ply(encoding):
    def write(path, values):
        properties = "".join(f"property float {name}\n" for name in NAMES)
        header = (
            f"ply\nformat {encoding} 1.0\nelement vertex {len(values)}\n{properties}end_header\n"
        )
        if encoding == "ascii":
            return np.savetxt(path, values, "%.9g", header=header.strip(), comments="")
        order = ">" if "big" in encoding else "<"
        return path.write_bytes(header.encode() + values.astype(f"{order}f4").tobytes())

    return write


def write_mcap(path, values, encoding="cdr", **options):
    with path.open("wb") as file:
        writer = mcap.writer.Writer(file, **options)
        writer.start()
        schema = writer.register_schema(samples.CLOUD_TYPE, "ros2msg", b"raise SystemExit")
        channel = writer.register_channel("/points", encoding, schema)
        writer.add_message(channel, 1, samples.message(values, encoding == "ros1"), 1)
        writer.finish()


WRITERS = {
    "a.bin": lambda path, x: x.tofile(path),
    "five.bin": lambda path, x: np.c_[x, np.arange(len(x)) % 32].astype("f4").tofile(path),
    "six.bin": lambda path, x: np.c_[x, x[:, :2] * 0 + [7, 0.01]].astype("f4").tofile(path),
    "a.pcd.bin": lambda path, x: np.c_[x, x[:, 0] * 0].tofile(path),
    "ascii.pcd": write_pcd("ascii"),
    "binary.pcd": write_pcd("binary"),
    "compressed.PCD": write_pcd("binary_compressed"),
    "ascii.ply": write_ply("ascii"),
    "little.ply": write_ply("binary_little_endian"),
    "big.ply": write_ply("binary_big_endian"),
    "a.las": write_las,
    "a.laz": write_las,
    "a.npy": lambda path, x: np.save(path, x.astype(">f8")),
    "channels_first.npy": lambda path, x: np.save(path, x.T),
    "organised.npy": lambda path, x: np.save(path, x.reshape(4, -1, 4)),
    "records.npy": lambda path, x: np.save(path, np.rec.fromarrays(x.T, names=NAMES)),
    "one.npz": lambda path, x: np.savez_compressed(path, x),
    "named.npz": lambda path, x: np.savez(path, points=x[:, :3], intensity=x[:, 3], pose=np.eye(4)),
    "columns.npz": lambda path, x: np.savez(path, **columns(x)),
    "a.feather": lambda path, x: pyarrow.feather.write_feather(pa.table(columns(x)), path),
    "a.csv": lambda path, x: np.savetxt(path, x, "%.9g", ",", header="x,y,z,i", comments=""),
    "a.xyz": lambda path, x: np.savetxt(path, x),
}
