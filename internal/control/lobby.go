package control

import (
	"slices"
	"sync"
	"time"
)

const (
	connectionsPerUser = 64
	// connectionsOfOthers bounds all untrusted users together.
	connectionsOfOthers = 128
)

// lobby bounds the open connections.
type lobby struct {
	mu   sync.Mutex
	open []*exchange // oldest first
}

// admit makes room, if it must, by turning away the longest silent of those that fill the limit.
// So connections that stall keep nobody out, not even their own user.
func (l *lobby) admit(e *exchange) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	sameUser := func(other *exchange) bool { return other.peer.UID == e.peer.UID }
	untrusted := func(other *exchange) bool { return !trusted(other.peer.UID) }
	if !l.makeRoom(sameUser, connectionsPerUser) || untrusted(e) && !l.makeRoom(untrusted, connectionsOfOthers) {
		return false
	}
	l.open = append(l.open, e)
	return true
}

func (l *lobby) makeRoom(counts func(*exchange) bool, limit int) bool {
	for _, e := range l.open {
		if counts(e) {
			limit--
		}
	}
	if limit > 0 {
		return true
	}
	silent := slices.IndexFunc(l.open, func(e *exchange) bool { return counts(e) && !e.heard })
	if silent < 0 {
		return false
	}
	_ = l.open[silent].conn.SetReadDeadline(time.Now()) // unless it has closed
	l.open = slices.Delete(l.open, silent, silent+1)
	return true
}

// hear notes that a connection's request has come, and reports whether it is still admitted.
func (l *lobby) hear(e *exchange) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.heard = true
	return slices.Contains(l.open, e)
}

func (l *lobby) leave(e *exchange) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = slices.DeleteFunc(l.open, func(other *exchange) bool { return other == e })
}
