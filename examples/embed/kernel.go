package main

import (
	"gpufs/device"
	"gpufs/device/host"
)

// upper takes an address and a size, and turns the ASCII letters there to upper case.
var upper = &device.Kernel{Name: "upper", PTX: upperPTX, Host: upperOnHost}

func upperOnHost(args []uint64) {
	text := host.Bytes(device.Ptr(args[0]), int64(args[1]))
	for i, c := range text {
		if 'a' <= c && c <= 'z' {
			text[i] = c - 'a' + 'A'
		}
	}
}

// upperPTX has a thread for each byte. nvcc -ptx makes such text from CUDA C.
const upperPTX = `
.version 6.0
.target sm_60
.address_size 64

.visible .entry upper(.param .u64 text, .param .u64 size)
{
	.reg .pred %skip;
	.reg .u32 %block, %width, %thread, %char, %letter;
	.reg .u64 %index, %size, %at;

	mov.u32 %block, %ctaid.x;
	mov.u32 %width, %ntid.x;
	mov.u32 %thread, %tid.x;
	cvt.u64.u32 %index, %thread;
	mad.wide.u32 %index, %block, %width, %index;
	ld.param.u64 %size, [size];
	setp.ge.u64 %skip, %index, %size;
	@%skip ret;

	ld.param.u64 %at, [text];
	add.u64 %at, %at, %index;
	ld.u8 %char, [%at];
	sub.u32 %letter, %char, 97;
	setp.ge.u32 %skip, %letter, 26;
	@%skip ret;

	add.u32 %char, %letter, 65;
	st.u8 [%at], %char;
	ret;
}
`
