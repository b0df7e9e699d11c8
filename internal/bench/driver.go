package bench

import (
	"gpufs/device"
	"gpufs/device/cuda"
)

// onDriver measures a baseline that is made of the CUDA driver's own calls.
func (s *suite) onDriver(measure func(*suite, *cuda.Baseline) samples) samples {
	gpu, ok := s.device.(*cuda.Device)
	if !ok {
		return samples{err: device.ErrUnsupported}
	}
	var result samples
	err := gpu.WithBaseline(func(driver *cuda.Baseline) error {
		result = measure(s, driver)
		return nil
	})
	return result.spoiledBy(err)
}

// gpuOnly leaves these baselines out on the host device, which has no driver.
func (s *suite) gpuOnly(baselines ...figure) []figure {
	if s.onHost() {
		return nil
	}
	return baselines
}
