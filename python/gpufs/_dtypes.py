"""The element types of safetensors."""

from typing import NamedTuple

# DLPack's DLDataTypeCode.
_INT, _UINT, _FLOAT, _BFLOAT, _COMPLEX, _BOOL = 0, 1, 2, 4, 5, 6
_E4M3FN, _E4M3FNUZ, _E5M2, _E5M2FNUZ, _E8M0FNU = range(10, 15)


class DType(NamedTuple):
    name: str  # as NumPy, ml_dtypes and PyTorch all have it
    bits: int
    dlpack_code: int

    @property
    def itemsize(self) -> int:
        """The bytes in an array's element, which for a type of under 8 bits holds several values."""
        return self.bits // 8 or 1


DTYPES = {
    "BOOL": DType("bool", 8, _BOOL),
    "U8": DType("uint8", 8, _UINT),
    "U16": DType("uint16", 16, _UINT),
    "U32": DType("uint32", 32, _UINT),
    "U64": DType("uint64", 64, _UINT),
    "I8": DType("int8", 8, _INT),
    "I16": DType("int16", 16, _INT),
    "I32": DType("int32", 32, _INT),
    "I64": DType("int64", 64, _INT),
    "F16": DType("float16", 16, _FLOAT),
    "F32": DType("float32", 32, _FLOAT),
    "F64": DType("float64", 64, _FLOAT),
    "C64": DType("complex64", 64, _COMPLEX),
    "BF16": DType("bfloat16", 16, _BFLOAT),
    "F8_E4M3": DType("float8_e4m3fn", 8, _E4M3FN),
    "F8_E4M3FNUZ": DType("float8_e4m3fnuz", 8, _E4M3FNUZ),
    "F8_E5M2": DType("float8_e5m2", 8, _E5M2),
    "F8_E5M2FNUZ": DType("float8_e5m2fnuz", 8, _E5M2FNUZ),
    "F8_E8M0": DType("float8_e8m0fnu", 8, _E8M0FNU),
    # These are packed, unlike the ml_dtypes of the same formats, which spend a byte on each value.
    "F4": DType("float4_e2m1fn_x2", 4, _UINT),
    "F6_E2M3": DType("float6_e2m3fn_x4", 6, _UINT),
    "F6_E3M2": DType("float6_e3m2fn_x4", 6, _UINT),
}
BYTE = DTYPES["U8"]
