package bench

import (
	"fmt"
	"os"
	"regexp"
	"runtime"

	"golang.org/x/sys/unix"

	"gpufs/device"
	"gpufs/device/host"
	"gpufs/internal/bytesize"
)

// Hardware is the machine that a report comes from.
type Hardware struct {
	Device      string `json:"device"`
	DeviceBytes int64  `json:"device_bytes"`
	Driver      string `json:"driver,omitempty"`
	CPU         string `json:"cpu"`
	Cores       int    `json:"cores"`
	RAMBytes    int64  `json:"ram_bytes"`
	Kernel      string `json:"kernel"`
	Root        bool   `json:"root"` // only root's mounts get a long read-ahead
}

func describe(info device.Info) Hardware {
	var system unix.Utsname
	_ = unix.Uname(&system) // fails only on a bad pointer
	return Hardware{
		Device:      info.Name,
		DeviceBytes: info.Total,
		Driver:      lookUp("/proc/driver/nvidia/version", ` (\d+\.[\d.]+) `),
		CPU:         lookUp("/proc/cpuinfo", `model name\s*: (.*)`),
		Cores:       runtime.NumCPU(),
		RAMBytes:    host.RAM(),
		Kernel:      unix.ByteSliceToString(system.Release[:]),
		Root:        os.Geteuid() == 0,
	}
}

// lookUp returns what the pattern's group matches in a file, or nothing where this machine lacks it.
func lookUp(path, pattern string) string {
	text, _ := os.ReadFile(path)
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}

func (h Hardware) String() string {
	text := h.Device + ", " + bytesize.Format(h.DeviceBytes)
	if h.Driver != "" {
		text += ", driver " + h.Driver
	}
	return fmt.Sprintf("%s; %d cores, %s; %s of RAM; Linux %s", text, h.Cores, h.CPU, bytesize.Format(h.RAMBytes), h.Kernel)
}
