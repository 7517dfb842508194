"""Stand-ins for what cannot be had: MIOpen's source, a ROCm tree and a ROCm torch.

They are compiled for real, and keep the originals' file names, sonames, search paths and CMake options.
"""

from pathlib import Path

from support import write_tree
from support.binaries import library

SITE = "usr/local/lib/python3.11/dist-packages"
GREETING = """\
cmake_minimum_required(VERSION 3.13)
project(greeting C)
add_executable(greet greet.c)
install(TARGETS greet)
file(WRITE ${CMAKE_BINARY_DIR}/note "${NOTE}")
install(FILES ${CMAKE_BINARY_DIR}/note DESTINATION share/greeting)
"""
_MIOPEN = """\
cmake_minimum_required(VERSION 3.13)
set(CMAKE_INSTALL_PREFIX /opt/rocm CACHE PATH "")
project(MIOpen C)
set(MIOPEN_BACKEND OpenCL CACHE STRING "")
option(MIOPEN_USE_COMGR "" OFF)
option(MIOPEN_USE_MLIR "" ON)
option(MIOPEN_BUILD_DRIVER "" ON)
if(NOT MIOPEN_BACKEND STREQUAL "HIP" OR NOT "$ENV{CXX}" STREQUAL "/opt/rocm/llvm/bin/clang++")
  message(FATAL_ERROR "the HIP backend and ROCm's compiler are needed")
endif()
find_library(HIP amdhip64 REQUIRED)
find_library(ZSTD teststd REQUIRED)
find_file(FETCHED fetched.txt PATH_SUFFIXES share REQUIRED)
add_library(MIOpen SHARED miopen.c)
set_target_properties(MIOpen PROPERTIES VERSION 1.0 SOVERSION 1)
target_link_libraries(MIOpen ${HIP} ${ZSTD})
file(WRITE ${CMAKE_BINARY_DIR}/options.txt
  "comgr=${MIOPEN_USE_COMGR} mlir=${MIOPEN_USE_MLIR} driver=${MIOPEN_BUILD_DRIVER} gpus=${GPU_TARGETS}")
install(TARGETS MIOpen)
install(FILES version.h DESTINATION include/miopen)
install(FILES gfx90a.db ${FETCHED} ${CMAKE_BINARY_DIR}/options.txt DESTINATION share/miopen/db)
"""
_INSTALL_DEPS = """\
foreach(i RANGE 3 ${CMAKE_ARGC})
  list(APPEND given ${CMAKE_ARGV${i}})
endforeach()
cmake_parse_arguments(ARG "--minimum" "--prefix" "" ${given})
file(MAKE_DIRECTORY ${ARG_--prefix}/lib)
configure_file(requirements.txt ${ARG_--prefix}/share/fetched.txt COPYONLY)
execute_process(COMMAND cc -shared -fPIC -Wl,-soname,libteststd.so -o ${ARG_--prefix}/lib/libteststd.so std.c)
"""
_TORCH = """\
import ctypes, os
_native = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib", "libtorch_hip.so"))
_native.which_miopen.restype = ctypes.c_char_p
which_miopen = lambda: _native.which_miopen().decode()
"""


def greeting_project(text):
    source = f'#include <stdio.h>\nint main(void) {{ puts("{text}"); return 0; }}\n'
    return {"CMakeLists.txt": GREETING, "greet.c": source}


def miopen_project(version, folder=""):
    files = {
        "CMakeLists.txt": _MIOPEN,
        "install_deps.cmake": _INSTALL_DEPS,
        "requirements.txt": "sqlite3@3.17\nROCmSoftwarePlatform/llvm-project-mlir@release/rocm-5.2\n",
        "miopen.c": "int hipInit(void), pack(void);\nint start(void) { return hipInit() + pack(); }\n"
        + _miopen_source("rebuilt", version),
        "std.c": "int pack(void) { return 0; }\n",
        "version.h": _header(version),
        "gfx90a.db": "rebuilt",
    }
    return {folder + name: text for name, text in files.items()}


def _miopen_source(build, version):
    banner = f'char banner[] = "MIOpen version {version}";\n'
    return banner + f'const char *miopenBuild(void) {{ return "{build}"; }}\n'


def _header(version):
    parts = zip(("MAJOR", "MINOR", "PATCH"), version.split("."), strict=True)
    return "".join(f"#define MIOPEN_VERSION_{part} {number}\n" for part, number in parts)


def rocm_tree(root, release, miopen_version):
    """AMD's packages under `root`. Up to 5.1, MIOpen has a folder of its own, with links into it."""
    major, minor, patch = map(int, release.split("."))
    suffix, rocm = f"{major}{minor:02}{patch:02}", Path(root, f"opt/rocm-{release}")
    home = "miopen/" if (major, minor) <= (5, 1) else ""
    hip = library(
        rocm / f"lib/libamdhip64.so.{major}.{minor}.{suffix}",
        "int hipInit(void) { return 0; }",
        soname=f"libamdhip64.so.{major}",
    )
    stock = library(
        rocm / f"{home}lib/libMIOpen.so.1.0.{suffix}",
        _miopen_source("stock", miopen_version),
        soname="libMIOpen.so.1",
        needs=[hip],
    )
    files = {
        ".info/version": f"{release}-1\n",
        "llvm/bin/clang++": "-> /usr/bin/cc",
        f"lib/libamdhip64.so.{major}": f"-> {hip.name}",
        "lib/libamdhip64.so": f"-> {hip.name}",
        f"{home}lib/libMIOpen.so.1": f"-> {stock.name}",
        f"{home}include/miopen/version.h": _header(miopen_version),
    }
    if home:
        files[f"lib/{stock.name}"] = files["lib/libMIOpen.so.1"] = f"-> ../miopen/lib/{stock.name}"
        files["include/miopen"] = "-> ../miopen/include/miopen"
    write_tree(rocm, files)
    write_tree(root, {"opt/rocm": f"-> rocm-{release}", "etc/ld.so.conf.d/rocm.conf": "/opt/rocm/lib\n"})
    return stock, hip


def torch_package(folder, hip_version, needs, **search_path):
    source = "const char *miopenBuild(void);\nconst char *which_miopen(void) { return miopenBuild(); }"
    library(Path(folder, "torch/lib/libtorch_hip.so"), source, needs=needs, **search_path)
    write_tree(folder, {"torch/__init__.py": _TORCH, "torch/version.py": version_file(hip_version)})


def version_file(hip):
    return f"cuda = {None if hip else '12.4'!r}\nhip = {hip!r}\n"


def installed(name, version):
    """The files by which pip knows that a package is installed."""
    info = f"{SITE}/{name}-{version}.dist-info"
    return {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/RECORD": f"{name}-{version}.dist-info/METADATA,,\n{name}-{version}.dist-info/RECORD,,\n",
    }


def bundling_wheel(folder, hip_version, miopen_version):
    """The files of a pytorch.org wheel: its own ROCm under bare names, found through DT_RPATH."""
    hip = library(Path(folder, "torch/lib/libamdhip64.so"), "int hipInit(void) { return 0; }")
    stock = library(
        hip.with_name("libMIOpen.so"), _miopen_source("bundled", miopen_version), needs=[hip], rpath="$ORIGIN"
    )
    torch_package(folder, hip_version, [stock, hip], rpath="$ORIGIN")
    write_tree(folder, {"torch/share/miopen/db/gfx90a.db": "bundled"})
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
