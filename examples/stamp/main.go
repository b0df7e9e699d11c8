// Command stamp attaches a file and writes some text at its start, through the device pointer.
//
//	stamp FILE TEXT
package main

import (
	"errors"
	"fmt"
	"log"
	"os"

	"gpufs/client"
	"gpufs/device"
)

func main() {
	if len(os.Args) != 3 {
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

	// A real program would launch its kernels here.
	return device.Transfer(buffer.Device(), len(text), func(stream device.Stream, pinned []byte) error {
		copy(pinned, text)
		return errors.Join(stream.Upload(buffer.Ptr(), pinned), stream.Sync())
	})
}
