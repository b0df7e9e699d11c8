// Command stamp attaches a file and writes some text at its start, through the device pointer.
//
//	stamp FILE TEXT
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"syscall"

	"gpufs/client"
	"gpufs/device"
)

func main() {
	if len(os.Args) != 3 || os.Args[2] == "" {
		log.Fatal("usage: stamp FILE TEXT")
	}
	if err := stamp(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func stamp(path, text string) (err error) {
	buffer, err := client.Attach(path, client.Write)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, buffer.Close()) }() // which shows the write to readers of the file
	fmt.Printf("attached %d bytes at %#x\n", buffer.Size(), buffer.Ptr())
	if int64(len(text)) > buffer.Size() {
		return errors.New("the text is longer than the file")
	}

	return upload(buffer.Device(), buffer.Ptr(), text) // a real program would launch its kernels here
}

func upload(dev device.Device, to device.Ptr, text string) (err error) {
	// A stream copies from pinned memory, which must lie outside the Go heap.
	memory, err := syscall.Mmap(-1, 0, len(text), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, syscall.Munmap(memory)) }()
	if err := dev.Pin(memory); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Unpin(memory)) }()
	stream, err := dev.NewStream()
	if err != nil {
		return err
	}
	copy(memory, text)
	return errors.Join(stream.Upload(to, memory), stream.Sync(), stream.Close())
}
