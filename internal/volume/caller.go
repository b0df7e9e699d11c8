package volume

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"gpufs/internal/tree"
)

// Caller is the process behind a request.
type Caller struct{ UID, GID, PID uint32 }

func (c Caller) owns(attr *tree.Attr) bool { return c.UID == 0 || c.UID == attr.UID }

// permissions returns the check that the kernel would make, for files that the caller did not name.
// The bits are those of access(2).
func (c Caller) permissions() func(attr *tree.Attr, bits uint32) bool {
	groups := c.groups()
	return func(attr *tree.Attr, bits uint32) bool {
		granted := attr.Mode
		switch {
		case c.UID == 0:
			return true
		case c.UID == attr.UID:
			granted >>= 6
		case c.GID == attr.GID || slices.Contains(groups, strconv.Itoa(int(attr.GID))):
			granted >>= 3
		}
		return granted&bits == bits
	}
}

// groups are the supplementary ones, which FUSE does not send.
func (c Caller) groups() []string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.PID)) // none, for a process that is out of sight
	_, rest, _ := strings.Cut(string(status), "\nGroups:")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}
