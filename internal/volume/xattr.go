package volume

import (
	"maps"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"gpufs/internal/hint"
	"gpufs/internal/refusal"
	"gpufs/internal/tree"
)

var errNotUser = refusal.New(unix.EOPNOTSUPP, "only user.* attributes are supported")

// ListXattrs leaves out gpufs's own, so that copying a file's attributes triggers nothing.
func (v *Volume) ListXattrs(id tree.ID) (names []string, err error) {
	node, err := v.Tree.Inode(id)
	for _, xattr := range node.Xattrs {
		if !strings.HasPrefix(xattr.Name, hint.Prefix) {
			names = append(names, xattr.Name)
		}
	}
	return names, err
}

// GetXattr relies on the kernel's check for read permission, which it makes for user.* alone.
func (v *Volume) GetXattr(id tree.ID, name string, caller Caller) (string, error) {
	node, err := v.Tree.Inode(id)
	if err != nil {
		return "", err
	}
	if nonce, ok := strings.CutPrefix(name, hint.TicketPrefix); ok {
		return v.socket, v.tickets.issue(nonce, Grant{Inode: id, UID: caller.UID, Read: true})
	}
	if strings.HasPrefix(name, hint.Prefix) {
		if get := attributes[name].on(&node).get; get != nil {
			return get(v.request(&node, caller))
		}
	} else if value, ok := node.Xattr(name); ok {
		return value, nil
	}
	return "", tree.ErrNoXattr
}

// SetXattr removes the attribute if value is nil. The kernel has checked for write permission.
func (v *Volume) SetXattr(id tree.ID, name string, value *string, flags uint32, caller Caller) error {
	node, err := v.Tree.Inode(id)
	if err != nil {
		return err
	}
	if nonce, ok := strings.CutPrefix(name, hint.TicketPrefix); ok {
		return v.tickets.issue(nonce, Grant{Inode: id, UID: caller.UID, Write: true})
	}
	switch _, stored := node.Xattr(name); {
	case strings.HasPrefix(name, hint.Prefix):
		err = v.request(&node, caller).set(name, value)
		v.noteFailure(id, name, err)
	case !strings.HasPrefix(name, "user.") && value != nil:
		err = errNotUser
	case !stored && value == nil:
		err = tree.ErrNoXattr
	default:
		_, err = v.Tree.Apply(tree.SetXattr{Inode: id, Name: name, Value: value, Flags: flags, Time: tree.Now()})
	}
	return err
}

func (r request) set(name string, value *string) error {
	attribute, known := attributes[name]
	switch set := attribute.on(r.node).set; {
	case !known:
		names := strings.Join(slices.Sorted(maps.Keys(attributes)), ", ")
		return refusal.New(unix.EINVAL, "there is no attribute %q; after %s come: %s", name, hint.Prefix, strings.ReplaceAll(names, hint.Prefix, ""))
	case attribute.file.set == nil:
		return refusal.New(unix.EPERM, "%s can only be read", name)
	case set == nil:
		return refusal.New(unix.EISDIR, "%s is for files, not directories", name)
	case value != nil:
		return set(r, *value)
	case attribute.unset != nil:
		return attribute.unset(r)
	}
	return refusal.New(unix.ENODATA, "%s is an action, so there is nothing to remove", name)
}

// maxFailure bounds what a bad value, quoted in its reason, can make the daemon keep.
const maxFailure = 1024

func (v *Volume) noteFailure(id tree.ID, name string, err error) {
	var reason string
	if err != nil {
		reason = strings.Clone(err.Error()[:min(len(err.Error()), maxFailure)])
		v.log.WithFields(logrus.Fields{"inode": id, "attribute": name, "reason": reason}).Warn("setfattr failed")
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if delete(v.failures, id); err != nil {
		v.failures[id] = reason
	}
}
