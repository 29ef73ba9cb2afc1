"""What the tests of the shim share."""

import json
import subprocess

from harness import release_root

# The start of a client. Its `compile` gives the value that the kernel stores, or else the status and the log.
CLIENT = r"""
import ctypes, re, sys

def compile(nvrtc, source, *options, name="k.cu"):
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), name.encode(), 0, None, None)
    status = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * 9)(*map(str.encode, options)))
    output = "ProgramLog" if status else "PTX"
    getattr(nvrtc, f"nvrtcGet{output}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{output}")(program, text)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return f"{status}: {text.value.decode()}" if status else re.search(r"\b424\d{3}\b", text.value.decode())[0]

def store(value):
    return 'extern "C" __global__ void k(int* p) { *p = 424000 + %s; }' % value
"""


def library(release):
    (found,) = release_root(release).rglob("libnvrtc.so.1?")
    return found


def with_builtins(preheat, *releases):
    """Some releases do not look beside themselves."""
    preheat.env["LD_LIBRARY_PATH"] = ":".join(str(library(release).parent) for release in releases)


def plainly(preheat, *command):
    done = subprocess.run(command, cwd=preheat.folder, env=preheat.env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done


def served(preheat, *command, status=0):
    """The lines that the command printed, and the summary."""
    *lines, summary = preheat.text("exec", "--json", "--", *command, status=status)[0].splitlines()
    return lines, json.loads(summary)


def counts(summary):
    return summary["compiles"], summary["hits"], summary["passed_through"]
