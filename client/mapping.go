package client

import (
	"errors"
	"fmt"
	"sync"

	"gpufs/device"
	"gpufs/device/devices"
)

// mapping is chunks, end to end from the start of a reservation.
type mapping struct {
	dev      device.Device
	access   device.Access
	base     device.Ptr
	reserved int64
	mapped   int64
	chunks   int
}

func (m *mapping) reserve(granted grant, mode Mode) (err error) {
	if m.dev, err = deviceOf(granted.Device); err != nil {
		return fmt.Errorf("it is on %s, which this process cannot use: %w", granted.Device, err)
	}
	if mode == Read {
		m.access = device.ReadOnly
	}
	var needed int64
	for _, c := range granted.chunks {
		needed += c.size
	}
	// When addresses run short, the file is mapped without room to grow.
	for _, m.reserved = range []int64{max(granted.Reserve, needed), max(device.Granularity, needed)} {
		if m.base, err = m.dev.Reserve(m.reserved); err == nil {
			break
		}
	}
	return err
}

func (m *mapping) extend(chunks []chunk) error {
	for _, c := range chunks {
		if m.mapped+c.size > m.reserved {
			return errors.New("the file has outgrown the addresses that this process could spare; attach it again")
		}
		handle, err := m.dev.Import(c.export)
		if err != nil {
			return err
		}
		if err = m.dev.Map(m.base.Add(m.mapped), c.size, handle, m.access); err == nil {
			m.mapped += c.size
			m.chunks++
		}
		if err := errors.Join(err, m.dev.Release(handle)); err != nil {
			return err
		}
	}
	return nil
}

func (m *mapping) unmap() (err error) {
	if m.mapped > 0 {
		err = m.dev.Unmap(m.base, m.mapped)
	}
	if m.base != 0 {
		err = errors.Join(err, m.dev.Unreserve(m.base, m.reserved))
	}
	return err
}

var (
	opening sync.Mutex
	opened  = map[string]device.Device{} // never closed, because a context is slow to start
)

func deviceOf(uuid string) (device.Device, error) {
	opening.Lock()
	defer opening.Unlock()
	if dev, ok := opened[uuid]; ok {
		return dev, nil
	}
	dev, err := devices.Open(uuid)
	if err == nil {
		opened[uuid] = dev
	}
	return dev, err
}
