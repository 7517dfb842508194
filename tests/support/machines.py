"""The files of machines and environments that cannot be had here, for `write_tree`."""

SITE = "/opt/venv/lib/python3.10/site-packages"
UBUNTU = {"/etc/os-release": 'ID=ubuntu\nVERSION_ID="22.04"\nVERSION="22.04.4 LTS (Jammy Jellyfish)"\n'}
VENV = {
    "/opt/venv/pyvenv.cfg": "home = /usr/bin\nversion = 3.10.12\n",
    "/opt/venv/bin/python": "-> /usr/bin/python3.10",
}


def distribution(name, version, *requires, site=SITE):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {each}" for each in requires]
    return {f"{site}/{name.replace('-', '_')}-{version}.dist-info/METADATA": "\n".join(lines) + "\n\nAbout\n"}


def torch(version, *, hip=None, cuda=None, listed_as=None, site=SITE):
    text = f"__version__ = {version!r}\ndebug = False\ncuda: Optional[str] = {cuda!r}\nhip: Optional[str] = {hip!r}\n"
    return {**distribution("torch", listed_as or version, site=site), f"{site}/torch/version.py": text}


def kfd(*versions, first_node=1):
    """A topology with one CPU node and a GPU for each `gfx_target_version`."""
    nodes = "/sys/class/kfd/kfd/topology/nodes"
    files = {f"{nodes}/0/properties": "cpu_cores_count 32\nsimd_count 0\n"}
    for index, version in enumerate(versions):
        text = f"simd_count 96\ngfx_target_version {version}\ndrm_render_minor {128 + index}\nunique_id {index + 10}\n"
        files[f"{nodes}/{first_node + index}/properties"] = text
    return files


def header(macro, version, tweak=None):
    values = dict(zip(("MAJOR", "MINOR", "PATCH"), version.split("."), strict=True), TWEAK=tweak or "")
    return "".join(f"#define {macro}{name} {value}\n" for name, value in values.items())
