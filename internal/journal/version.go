package journal

import "fmt"

// Version is that of all the state that one daemon hands to the next: the records, the layouts in
// them, and the keys of kept descriptors. Any change to those needs a new one, and a reader for the old.
const Version = 1

// CheckVersion refuses state that this program cannot read.
func CheckVersion(version int) error {
	if version != Version {
		return fmt.Errorf("the mount's state has version %d, and this gpufs reads version %d", version, Version)
	}
	return nil
}
