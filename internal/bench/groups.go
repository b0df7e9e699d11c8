package bench

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// group is a set of related rows, in a file of its own. Its function mounts what it needs and adds
// rows to the suite. A row that fails carries its own error: return one only if no more can follow.
type group struct {
	name  string
	run   func(*suite) error
	limit time.Duration // after which it has hung, and its mounts are torn down to free it
}

var groups = []group{
	{"stream", streamGroup, 2 * time.Minute},
	{"user", userGroup, time.Minute},
	{"random", randomGroup, time.Minute},
	{"grow", growGroup, time.Minute},
	{"footprint", footprintGroup, 2 * time.Minute},
	{"small", smallGroup, 2 * time.Minute},
	{"alloc", allocGroup, time.Minute},
	{"kernels", kernelsGroup, time.Minute},
	{"managed", managedGroup, time.Minute},
	{"copy", copyGroup, 3 * time.Minute},
	{"park", parkGroup, 3 * time.Minute},
	{"restart", restartGroup, 3 * time.Minute},
	{"million", millionGroup, 15 * time.Minute},
}

// Groups returns the names of the groups, in the order in which they run.
func Groups() []string {
	names := make([]string, len(groups))
	for i, g := range groups {
		names[i] = g.name
	}
	return names
}

// choose returns the named groups, or all of them if none is named.
func choose(names []string) ([]group, error) {
	if len(names) == 0 {
		return groups, nil
	}
	chosen := make([]group, len(names))
	for i, name := range names {
		found := slices.Index(Groups(), name)
		if found < 0 {
			return nil, fmt.Errorf("there is no group %q; choose from %s", name, strings.Join(Groups(), ", "))
		}
		chosen[i] = groups[found]
	}
	return chosen, nil
}
