package content

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/internal/layout"
	"gpufs/internal/memory"
	"gpufs/internal/suballoc"
)

// trimAll takes back the room ahead of growing files.
func (s *Store) trimAll() {
	s.mu.RLock()
	files := slices.Collect(maps.Keys(s.slack))
	s.mu.RUnlock()
	deadline := time.Now().Add(patience)
	for _, f := range files {
		if f.lockBefore(deadline) {
			f.trim()
			f.mu.Unlock()
		}
	}
}

// compactFor is the reclaimer that empties regions. It may move nearly all small files.
func (s *Store) compactFor(int64) bool {
	const worthMoving = 0.95
	s.compact(worthMoving)
	return false
}

// compactIdle is how long after the last removal of a small file sparse regions are given back.
const compactIdle = 2 * time.Second

// compactLater needs s.mu.
func (s *Store) compactLater() {
	const sparse = 0.5
	switch {
	case s.closed:
	case s.compactor == nil:
		s.compactor = time.AfterFunc(compactIdle, func() { s.compact(sparse) })
	default:
		s.compactor.Reset(compactIdle)
	}
}

// compact moves the files out of each region that is less full than a share, the emptiest first.
// They go to the holes in fuller regions, or to new ones.
func (s *Store) compact(fullness float64) {
	s.compacting.Lock()
	defer s.compacting.Unlock()
	regions := s.sparseRegions(fullness)
	if regions == nil {
		return
	}
	// A busy file would keep its region, and moving the others would only take more memory.
	tenants, movable := s.tenants()
	regions = slices.DeleteFunc(regions, func(r suballoc.RegionStats) bool { return movable[r.ID] < r.Used })
	for _, region := range regions {
		s.ledger.SetRegionClosed(region.ID, true)
		defer s.ledger.SetRegionClosed(region.ID, false)
	}

	for len(regions) > 0 && !s.isClosed() {
		err := evacuate(regions[0].ID, tenants[regions[0].ID])
		if errors.Is(err, unix.ENOSPC) { // with no room for a new region, the fullest takes files in instead
			last := len(regions) - 1
			s.ledger.SetRegionClosed(regions[last].ID, false)
			regions = regions[:last]
			continue
		}
		s.ledger.FreeEmptyRegions()
		regions = regions[1:]
	}
}

// sparseRegions returns those that are less full than a share, the emptiest first, or nil if emptying
// them would free nothing.
func (s *Store) sparseRegions(fullness float64) []suballoc.RegionStats {
	share := func(r suballoc.RegionStats) float64 { return float64(r.Used) / float64(r.Size) }
	regions := slices.DeleteFunc(s.ledger.Regions(), func(r suballoc.RegionStats) bool { return r.Used == 0 || share(r) >= fullness })
	var holes int64
	for _, region := range regions {
		holes += region.Size - region.Used
	}
	if holes < 2*device.Granularity { // the last region that they move to will have a hole too
		return nil
	}
	slices.SortFunc(regions, func(a, b suballoc.RegionStats) int { return cmp.Compare(share(a), share(b)) })
	return regions
}

// tenants returns each region's files that are not being changed, and their bytes.
func (s *Store) tenants() (files map[suballoc.RegionID][]*File, bytes map[suballoc.RegionID]int64) {
	files, bytes = map[suballoc.RegionID][]*File{}, map[suballoc.RegionID]int64{}
	for _, f := range s.all() {
		if f.mu.TryRLock() {
			region := f.region()
			files[region], bytes[region] = append(files[region], f), bytes[region]+f.layout.Allocated()
			f.mu.RUnlock()
		}
	}
	return files, bytes
}

func evacuate(region suballoc.RegionID, tenants []*File) error {
	deadline := time.Now().Add(patience)
	for _, f := range tenants {
		if err := f.leave(region, deadline); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) isClosed() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.closed
}

// region is zero unless the file is a block.
func (f *File) region() suballoc.RegionID {
	if block, ok := f.layout.Extent(0).Device.(*memory.Block); ok {
		return block.Span().Region
	}
	return 0
}

func (f *File) leave(region suballoc.RegionID, deadline time.Time) error {
	if !f.lockBefore(deadline) {
		return nil
	}
	defer f.mu.Unlock()
	if f.region() != region {
		return nil
	}
	return f.relayout(edit{borrows: true}, func(current layout.Layout) (layout.Layout, error) {
		return f.backend().Replace(current, []int{0}, layout.Want{Urgency: exchange})
	})
}
