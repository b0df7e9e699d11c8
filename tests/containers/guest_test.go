package containers

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"gpufs/client"
	"gpufs/tests/load"
)

// guestPath is where a container has this test's own program.
const guestPath = "/guest"

func TestMain(m *testing.M) {
	if os.Args[0] != guestPath {
		m.Run()
		return
	}
	// A guest answers each line of its input with one line.
	var g guest
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		verb, argument, _ := strings.Cut(input.Text(), " ")
		answer, err := g.obey(verb, argument)
		if err != nil {
			answer = fmt.Sprint("error: ", err, answer)
		}
		fmt.Println(strings.Join(strings.Fields(cmp.Or(answer, "ok")), " "))
	}
}

// guest is a program inside a container, with at most one file attached.
type guest struct{ buffer *client.Buffer }

func (g *guest) obey(verb, argument string) (answer string, err error) {
	switch verb {
	case "sh":
		output, err := exec.Command("sh", "-c", argument).CombinedOutput()
		return string(output), err
	case "attach":
		g.buffer, err = client.Attach(argument, client.Write)
		return "", err
	case "peek":
		if err := g.buffer.Refresh(); err != nil {
			return "", err
		}
		data, err := load.Download(g.buffer)
		return string(data), err
	case "poke":
		return "", errors.Join(load.Upload(g.buffer, 0, []byte(argument)), g.buffer.Sync())
	}
	return "", fmt.Errorf("no verb %q", verb)
}
