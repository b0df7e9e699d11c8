package doctor

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

var suspendCheck = check{
	name: "suspend", optional: true,
	remedy: "if this machine ever sleeps, put options nvidia NVreg_PreserveVideoMemoryAllocations=1 in /etc/modprobe.d/nvidia.conf, " +
		"run systemctl enable nvidia-suspend nvidia-hibernate nvidia-resume, and reboot",
}

const driverParameters = "/proc/driver/nvidia/params"

// checkSuspend is the one check that reads a setting, since trying it would put the machine to sleep.
func checkSuspend(path string) error {
	parameters, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("cannot tell whether files survive a suspend: %w", err)
	}
	if !slices.Contains(strings.Split(string(parameters), "\n"), "PreserveVideoMemoryAllocations: 1") {
		return errors.New("the driver is not set to keep GPU memory, so a suspend may lose the files' contents")
	}
	return nil
}
