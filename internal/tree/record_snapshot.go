package tree

// Begin starts a generation: the time for which one daemon serves the tree.
// Writes that the one before left unsynced are lost.
type Begin struct {
	_          struct{} `cbor:",toarray"`
	Generation uint32
	LastID     ID // IDs up to this one are taken, though their inodes may be gone
}

func (r Begin) plan(t *Tree) (func() *Inode, error) {
	return func() *Inode {
		for _, node := range t.inodes {
			if node.Unsynced {
				node.Unsynced, node.LostIn = false, t.generation
			}
		}
		t.generation, t.lastID = r.Generation, max(t.lastID, r.LastID)
		return nil
	}, nil
}

// Restore adds an inode as it is, but for its links, which come with its names.
type Restore struct {
	_          struct{} `cbor:",toarray"`
	Inode      Inode
	LastCookie uint64
}

func (r Restore) plan(t *Tree) (func() *Inode, error) {
	node := r.Inode
	if t.inodes[node.ID] != nil || node.ID < Root || node.ID == Root && !node.IsDir() {
		return nil, errInvalid
	}
	return func() *Inode {
		node.Links = 0
		if node.ID == Root {
			node.Links = 2
		}
		t.insert(&node)
		if dir, ok := t.dirs[node.ID]; ok {
			dir.lastCookie = max(dir.lastCookie, r.LastCookie)
		}
		return &node
	}, nil
}

// restoreName adds a name at its old place in listings, and changes no time.
type restoreName struct {
	_      struct{} `cbor:",toarray"`
	Parent ID
	Name   string
	Inode  ID
	Cookie uint64
}

func (r restoreName) plan(t *Tree) (func() *Inode, error) {
	dir, err := t.vacancy(r.Parent, r.Name)
	if err != nil {
		return nil, err
	}
	node, ok := t.inodes[r.Inode]
	if _, taken := dir.byCookie.Get(r.Cookie); taken || !ok || node.IsDir() && node.Links > 0 {
		return nil, errInvalid
	}
	return func() *Inode {
		t.link(dir, r.Name, node, r.Cookie)
		return node
	}, nil
}

// Snapshot yields the fewest records that rebuild the tree. The loop must not use the tree.
func (t *Tree) Snapshot(yield func(Record) bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	t.snapshot(yield)
}

func (t *Tree) snapshot(yield func(Record) bool) {
	more := yield(Begin{Generation: t.generation, LastID: t.lastID})
	for id, node := range t.inodes {
		record := Restore{Inode: *node}
		if dir, ok := t.dirs[id]; ok {
			record.LastCookie = dir.lastCookie
		}
		more = more && yield(record)
	}
	// Parents go first, because a directory without a name counts as removed.
	for queue := []*directory{t.dirs[Root]}; len(queue) > 0 && queue[0] != nil; queue = queue[1:] {
		for name, entry := range queue[0].byName {
			more = more && yield(restoreName{Parent: queue[0].ID, Name: name, Inode: entry.ID, Cookie: entry.cookie})
			if entry.IsDir() {
				queue = append(queue, t.dirs[entry.ID])
			}
		}
	}
}
