package main

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// progressBar keeps one line of a terminal's standard error. Elsewhere it shows nothing.
type progressBar struct {
	mu    sync.Mutex
	shown bool
}

// follow redraws the bar until the returned function is called, which leaves its last state.
func (b *progressBar) follow(progress func() (done, total int64)) (finish func()) {
	window, err := unix.IoctlGetWinsize(unix.Stderr, unix.TIOCGWINSZ)
	if err != nil {
		return func() {}
	}
	const figures, narrowest, widest = 45, 10, 40
	width, start := min(max(int(window.Col)-figures, narrowest), widest), time.Now()
	line := func() string {
		done, total := progress()
		share := 1.0
		if done < total {
			share = float64(done) / float64(total)
		}
		return fmt.Sprintf("[%-*s] %3.0f%%  %s of %s  %s/s", width, strings.Repeat("#", int(share*float64(width))),
			100*share, human(done), human(max(done, total)), human(int64(float64(done)/time.Since(start).Seconds())))
	}
	finished := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-tick:
				b.print(line())
			case <-finished:
				b.print(line() + "\n")
				return
			}
		}
	})
	return func() {
		close(finished)
		drawing.Wait()
	}
}

// print writes over the bar. Text that ends its line stays.
func (b *progressBar) print(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.shown {
		text = "\r\x1b[K" + text
	}
	fmt.Fprint(os.Stderr, text)
	b.shown = !strings.HasSuffix(text, "\n")
}
