package suballoc

// RegionStats describes one region.
type RegionStats struct {
	ID                      RegionID
	Size, Used, LargestFree int64
	Holes                   int // runs of free bytes
	Closed                  bool
}

// Regions describes every region, in order of preference.
func (a *Allocator) Regions() []RegionStats {
	a.mu.Lock()
	defer a.mu.Unlock()
	stats := make([]RegionStats, 0, len(a.regions))
	for _, r := range a.ranked {
		if r != nil {
			stats = append(stats, RegionStats{r.id, r.size, r.used, r.largest.max(), r.holeCount, r.closed})
		}
	}
	return stats
}

// Occupancy cuts a region into equal cells, and returns the used share of each: exactly 0 for an
// empty cell and 1 for a full one. It returns nil for an unknown ID.
func (a *Allocator) Occupancy(id RegionID, cells int) []float64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.regions[id]
	if r == nil || cells <= 0 {
		return nil
	}
	// With offsets multiplied by the number of cells, each cell is a whole number wide.
	scale, width := int64(cells), r.size
	free := make([]int64, cells)
	for _, holes := range r.subregions {
		for _, h := range holes {
			start, end := h.start*scale, h.end*scale
			for cell := start / width; cell*width < end; cell++ {
				free[cell] += min(end, (cell+1)*width) - max(start, cell*width)
			}
		}
	}
	shares := make([]float64, cells)
	for cell := range shares {
		shares[cell] = float64(width-free[cell]) / float64(width)
	}
	return shares
}
