package bench

import "gpufs/device/cuda"

// driverWay is how a CUDA program would do some work without gpufs.
type driverWay struct {
	label   string
	measure func(*suite, *cuda.Baseline) samples
}

// onDriver measures each way, and returns a function that sums them up as baselines for a row.
// There are none on the host device, which has no driver.
func (s *suite) onDriver(ways ...driverWay) func(summary func(samples) figure) []figure {
	var results []samples
	if gpu, ok := s.device.(*cuda.Device); ok {
		for _, way := range ways {
			var result samples
			err := gpu.WithBaseline(func(driver *cuda.Baseline) { result = way.measure(s, driver) })
			results = append(results, result.spoiledBy(err))
		}
	}
	return func(summary func(samples) figure) (baselines []figure) {
		for i, result := range results {
			baselines = append(baselines, summary(result).as(ways[i].label))
		}
		return baselines
	}
}
