package volume

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"gpufs/internal/refusal"
	"gpufs/internal/tree"
)

const (
	minSecret      = 26 // characters: 128 bits in base32
	ticketsPerUser = 4096
	ticketLife     = time.Minute
)

// Grant is what a ticket proves.
type Grant struct {
	Inode       tree.ID
	UID         uint32
	Read, Write bool
}

// ErrNoTicket asks the client to get a new ticket, as it must after a restart.
var ErrNoTicket = refusal.New(unix.ESTALE, "the ticket is unknown, used or expired")

type ticket struct {
	Grant
	issued time.Time
}

type tickets struct {
	mu       sync.Mutex
	bySecret map[string]*ticket
	byUser   map[uint32][]string // oldest first, so that a user who floods loses only their own
}

func (t *tickets) issue(secret string, grant Grant) error {
	if len(secret) < minSecret {
		return refusal.New(unix.EINVAL, "a ticket's secret has at least %d random characters", minSecret)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.bySecret == nil {
		t.bySecret, t.byUser = map[string]*ticket{}, map[uint32][]string{}
	}
	if held, ok := t.bySecret[secret]; ok {
		if held.Inode != grant.Inode || held.UID != grant.UID {
			return refusal.New(unix.ESTALE, "the ticket is for another file")
		}
		held.Read, held.Write = held.Read || grant.Read, held.Write || grant.Write
		return nil
	}
	if secrets := t.byUser[grant.UID]; len(secrets) == ticketsPerUser {
		t.remove(secrets[0])
	}
	t.bySecret[secret] = &ticket{grant, time.Now()}
	t.byUser[grant.UID] = append(t.byUser[grant.UID], secret)
	return nil
}

func (t *tickets) remove(secret string) {
	uid := t.bySecret[secret].UID
	delete(t.bySecret, secret)
	if t.byUser[uid] = slices.DeleteFunc(t.byUser[uid], func(s string) bool { return s == secret }); len(t.byUser[uid]) == 0 {
		delete(t.byUser, uid)
	}
}

// Redeem uses up a ticket.
func (v *Volume) Redeem(secret string) (Grant, error) {
	t := &v.tickets
	t.mu.Lock()
	defer t.mu.Unlock()
	held, ok := t.bySecret[secret]
	if ok {
		t.remove(secret)
	}
	if !ok || time.Since(held.issued) > ticketLife {
		return Grant{}, ErrNoTicket
	}
	return held.Grant, nil
}
