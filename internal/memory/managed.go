package memory

import (
	"time"

	"gpufs/device"
)

// Managed is a block of unified memory. It dies with the process.
type Managed struct {
	ledger *Ledger
	at     device.Ptr
	size   int64
}

// Managed claims unified memory. The driver would grant more than the device has, and can then hang,
// so the claim is checked here first and never passes a limit, not even as an Exchange.
func (l *Ledger) Managed(urgency Urgency, size int64) (*Managed, error) {
	block := &Managed{ledger: l, size: size}
	err := l.claim(&l.onDevice, urgency, func() (err error) {
		l.claiming.Lock()
		defer l.claiming.Unlock()
		if err := l.admit(size, Needed); err != nil {
			return err
		}
		defer l.timeDriver(time.Now())
		if block.at, err = l.dev.AllocManaged(size); err != nil {
			return fromDriver(err, size)
		}
		l.countManaged(size)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return block, nil
}

// AdmitManagedTo checks that another GPU could hold all managed memory at once.
func (l *Ledger) AdmitManagedTo(gpu device.Place) error {
	free, err := l.dev.Free(gpu)
	l.mu.Lock()
	defer l.mu.Unlock()
	if lack := l.managed + l.limits.KeepFree - free; err == nil && lack > 0 {
		return short(lack, "that GPU, less --keep-free,")
	}
	return err
}

func (l *Ledger) countManaged(change int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.managed += change
	l.onDevice.held += change
	if change < 0 && l.limits.Reserve > 0 {
		l.scheduleSweep()
	}
}

// Address implements Piece.
func (m *Managed) Address() device.Ptr { return m.at }

// Free implements Piece.
func (m *Managed) Free() {
	defer m.ledger.timeDriver(time.Now())
	m.ledger.complain(m.ledger.dev.FreeManaged(m.at))
	m.ledger.countManaged(-m.size)
}
