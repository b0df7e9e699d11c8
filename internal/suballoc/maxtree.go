package suballoc

import "math/bits"

// maxTree is an array that finds its first element of at least some value in logarithmic time.
// Node 1 is the root, node n holds the greater of nodes 2n and 2n+1, and the second half is the array.
type maxTree []int64

// newMaxTree returns an array of at least this many zeros.
func newMaxTree(length int) maxTree { return make(maxTree, 2<<bits.Len(uint(max(length, 1)-1))) }

func (t maxTree) len() int { return len(t) / 2 }

func (t maxTree) get(index int) int64 { return t[t.len()+index] }

func (t maxTree) max() int64 {
	if len(t) == 0 {
		return 0
	}
	return t[1]
}

func (t maxTree) set(index int, value int64) {
	for node := t.len() + index; node > 0 && t[node] != value; node /= 2 {
		t[node] = value
		value = max(value, t[node^1])
	}
}

// first returns the lowest index whose element is at least `least`. There must be one.
func (t maxTree) first(least int64) int { return t.descend(1, least) }

// next returns the lowest index above this one whose element is positive.
func (t maxTree) next(index int) (int, bool) {
	for node := t.len() + index; node > 1; node /= 2 {
		if isLeft := node%2 == 0; isLeft && t[node+1] > 0 {
			return t.descend(node+1, 1), true
		}
	}
	return 0, false
}

func (t maxTree) descend(node int, least int64) int {
	for node < t.len() {
		node *= 2
		if t[node] < least {
			node++
		}
	}
	return node - t.len()
}
