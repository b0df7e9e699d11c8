// Command embed serves a gpufs mount from its own process, and runs its own kernel on a file in managed
// memory, which CUDA cannot share with any other process.
//
//	go run ./examples/embed [-device host] DIR
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"gpufs/device"
	"gpufs/device/devices"
	"gpufs/server"
)

func main() {
	name := flag.String("device", "0", "a GPU's ordinal or UUID, or host")
	flag.Parse()
	if flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: embed [-device DEVICE] DIR")
		os.Exit(2)
	}
	dev, err := devices.Open(*name)
	if err == nil {
		err = errors.Join(run(dev, flag.Arg(0), os.Stdout), dev.Close())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "embed:", err)
		os.Exit(1)
	}
}

func run(dev device.Device, dir string, out io.Writer) (err error) {
	mount, err := server.Mount(dir, dev, server.Options{Backend: "um", Size: server.Bytes(64 << 20)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, mount.Close()) }()

	// Any process could write and read this file.
	path := filepath.Join(mount.Dir(), "greeting")
	if err := os.WriteFile(path, []byte("Hello from managed memory!\n"), 0o644); err != nil {
		return err
	}
	if err := shout(dev, mount, path); err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

// shout turns a file to upper case, in place.
func shout(dev device.Device, mount *server.Server, path string) error {
	file, err := mount.Pointer(path)
	if err != nil {
		return err
	}
	defer file.Release()
	stream, err := dev.NewStream()
	if err != nil {
		return err
	}
	defer stream.Close()

	const threads = 256
	err = stream.Launch(upper, int(file.Size/threads+1), threads, uint64(file.Ptr), uint64(file.Size))
	return errors.Join(err, stream.Sync(), file.Sync())
}
