package doctor

import (
	"errors"
	"fmt"

	"gpufs/device"
	"gpufs/device/devices"
	"gpufs/internal/bytesize"
	"gpufs/internal/staging"
)

var (
	driverCheck = check{
		name: "driver",
		remedy: "install the NVIDIA driver, and see that nvidia-smi -L lists the GPU (a container needs --gpus); " +
			"without a GPU, use --device host",
	}
	vmmCheck = check{
		name:   "VMM",
		remedy: "free some GPU memory, or update the driver; some vGPU profiles and WSL2 lack CUDA's virtual memory management",
	}
	exportCheck = check{
		name:   "export",
		remedy: "raise ulimit -n, or update the driver; some vGPU profiles and WSL2 cannot share memory between processes",
	}
	managedCheck = check{
		name: "managed memory", optional: true,
		remedy: "only --backend um needs it: free some GPU memory, use driver 535 or later, and on a vGPU enable unified memory",
	}
)

const (
	trialSize = device.Granularity
	// The driver grants more managed memory than it has, and can then hang, so the trial keeps well clear.
	managedHeadroom = 512 * trialSize
)

func (r *report) tryDevice(name string) (cleanUp error) {
	dev, err := devices.Open(name)
	switch {
	case errors.Is(err, device.ErrUnsupported):
		r.add(driverCheck, "loaded", nil)
		r.add(vmmCheck, "", err)
		r.skip(vmmCheck, exportCheck, managedCheck)
		return nil
	case err != nil:
		r.add(driverCheck, "", err)
		r.skip(driverCheck, vmmCheck, exportCheck, managedCheck, suspendCheck)
		return nil
	}
	cleanUp = r.tryMemory(dev)
	if dev.Info().UUID != device.HostUUID {
		r.add(suspendCheck, "the driver keeps GPU memory", checkSuspend(driverParameters))
	}
	return errors.Join(cleanUp, dev.Close())
}

func (r *report) tryMemory(dev device.Device) (cleanUp error) {
	info := dev.Info()
	pool, err := staging.NewPool(dev)
	if !r.add(driverCheck, fmt.Sprintf("%s, %s (%s)", info.Name, bytesize.Format(info.Total), info.UUID), err) {
		r.skip(driverCheck, vmmCheck, exportCheck, managedCheck)
		return nil
	}
	t := trial{dev, pool}
	chunk, err := dev.Create(trialSize)
	if err == nil {
		defer func() { cleanUp = errors.Join(cleanUp, dev.Release(chunk)) }()
		err = t.mapped(chunk, t.store)
	}
	if r.add(vmmCheck, "mapped a chunk, wrote it and read it back", err) {
		r.add(exportCheck, "read the chunk through its descriptor", t.export(chunk))
	} else {
		r.skip(vmmCheck, exportCheck)
	}
	r.add(managedCheck, "prefetched a block, wrote it and read it back", t.managed())
	return pool.Close()
}

// trial uses a device as a mount does.
type trial struct {
	device.Device
	pool *staging.Pool
}

func (t trial) mapped(chunk device.Chunk, use func(device.Ptr) error) error {
	at, err := t.Reserve(trialSize)
	if err != nil {
		return err
	}
	if err = t.Map(at, trialSize, chunk, device.ReadWrite); err == nil {
		err = errors.Join(use(at), t.Unmap(at, trialSize))
	}
	return errors.Join(err, t.Unreserve(at, trialSize))
}

func (t trial) export(chunk device.Chunk) error {
	exported, err := t.Export(chunk)
	if err != nil {
		return err
	}
	defer exported.Close()
	imported, err := t.Import(exported)
	if err != nil {
		return err
	}
	return errors.Join(t.mapped(imported, t.verify), t.Release(imported))
}

func (t trial) managed() error {
	here := t.Info().Place
	if free, err := t.Free(here); err != nil {
		return err
	} else if free < managedHeadroom {
		return fmt.Errorf("not tried, because only %s is free", bytesize.Format(free))
	}
	at, err := t.AllocManaged(trialSize)
	if err != nil {
		return err
	}
	err = t.pool.Do(func(buffer *staging.Buffer) error { return buffer.Stream.Prefetch(at, trialSize, here) })
	if err == nil {
		err = t.store(at)
	}
	return errors.Join(err, t.FreeManaged(at))
}

func (t trial) store(at device.Ptr) error {
	err := t.pool.Do(func(buffer *staging.Buffer) error {
		return buffer.Stream.Upload(at, append(buffer.Bytes[:0], sample...))
	})
	if err != nil {
		return err
	}
	return t.verify(at)
}

func (t trial) verify(at device.Ptr) error {
	return t.pool.Do(func(buffer *staging.Buffer) error {
		got := buffer.Bytes[:len(sample)]
		clear(got) // the upload may have used this buffer
		if err := errors.Join(buffer.Stream.Download(got, at), buffer.Stream.Sync()); err != nil {
			return err
		}
		return expectSample(got)
	})
}
