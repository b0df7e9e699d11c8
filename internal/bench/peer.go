package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// peer is another filesystem that does the same work.
type peer struct {
	label   string
	dir     string            // private to this run
	figures map[string]figure // by work
}

// newPeer makes a private directory inside [LABEL=]DIR. A label has no slash, so a directory whose
// name has an equals sign can be given as ./DIR.
func newPeer(against string) (peer, error) {
	label, parent, labelled := strings.Cut(against, "=")
	if !labelled || strings.Contains(label, "/") {
		label, parent = filepath.Base(against), against
	}
	if label == "" || parent == "" {
		return peer{}, fmt.Errorf("%q is not [LABEL=]DIR", against)
	}
	dir, err := os.MkdirTemp(parent, scratchName)
	if err != nil {
		return peer{}, fmt.Errorf("cannot work in %s: %w", parent, err)
	}
	return peer{label: label, dir: dir, figures: map[string]figure{}}, nil
}
