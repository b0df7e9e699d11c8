package memory

import (
	"errors"
	"fmt"
	"os"
)

// kept is memory that a descriptor refers to, and that the Keeper holds too.
type kept struct {
	ledger  *Ledger
	account *account
	id      uint64
	size    int64
	file    *os.File
}

// keyFormat names a chunk to the Keeper, by its kind, ID and size. It is part of the saved format.
const keyFormat = "%s %d %d"

// ID names the chunk in saved layouts.
func (k *kept) ID() uint64 { return k.id }

// Size is in bytes.
func (k *kept) Size() int64 { return k.size }

func (k *kept) key() string { return fmt.Sprintf(keyFormat, k.account.kind, k.id, k.size) }

// keep opens the descriptor, hands it to the Keeper, and counts it and its memory.
func (k *kept) keep(l *Ledger, in *account, size int64, open func() (*os.File, error)) error {
	*k = kept{ledger: l, account: in, size: size}
	if err := l.ClaimDescriptors(descriptorsPerChunk); err != nil {
		return err
	}
	l.mu.Lock()
	l.lastID++
	k.id = l.lastID
	l.mu.Unlock()

	var err error
	if k.file, err = open(); err == nil {
		if err = l.keeper.Keep(k.key(), k.file); err != nil {
			err = errors.Join(err, k.file.Close())
		}
	}
	if err != nil {
		l.count(&l.descriptors, -descriptorsPerChunk)
		return err
	}
	l.count(&in.held, size)
	return nil
}

// drop undoes keep for idle memory. The books change last, once the memory is really free.
func (k *kept) drop(letGo func()) {
	l := k.ledger
	if !l.abandoned.Load() {
		l.keeper.Drop(k.key())
	}
	l.complain(k.file.Close())
	letGo()
	l.mu.Lock()
	defer l.mu.Unlock()
	k.account.held -= k.size
	k.account.idle -= k.size
	l.descriptors -= descriptorsPerChunk
}
