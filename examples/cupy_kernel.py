"""A CuPy kernel writes a file, cat reads it, and truncate grows it under the same pointer.

python cupy_kernel.py ~/gpu/letters
"""

import subprocess
import sys

import cupy

import gpufs

write_alphabet = cupy.ElementwiseKernel("", "uint8 letter", "letter = 'a' + i % 26", "write_alphabet")


def shell(*command: str) -> str:
    return subprocess.check_output(command, text=True)


def main(path: str) -> None:
    shell("truncate", "--size", "26", path)
    with gpufs.attach(path, "write") as buffer:
        write_alphabet(cupy.from_dlpack(buffer))
        buffer.sync()
        print(f"{buffer.size} bytes at {buffer.ptr:#x}")
        print("cat:", shell("cat", path))

        shell("truncate", "--size", "+26M", path)
        buffer.refresh()
        write_alphabet(cupy.from_dlpack(buffer))
        buffer.sync()
        print(f"{buffer.size} bytes at {buffer.ptr:#x}")
        print("tail:", shell("tail", "--bytes", "26", path))


if __name__ == "__main__":
    main(sys.argv[1])
