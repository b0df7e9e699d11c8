// Package metrics serves a mount's figures to Prometheus. They are read only when scraped, so a mount
// that nobody asks does no work for them.
package metrics

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"gpufs/internal/memory"
)

// listenerKey names the listening socket to the Keeper. It is part of the saved format.
const listenerKey = "metrics"

// Scrapers must not take the descriptors that files need, nor keep each other out for long.
const (
	maxConnections = 16
	patience       = 10 * time.Second
)

// Server answers GET /metrics.
type Server struct {
	listener net.Listener
	http     http.Server
}

// Listen takes an address, or the socket among the kept descriptors. Since the keeper holds that too,
// scrapes queue between two daemons and no other program can take the port.
func Listen(address string, keeper memory.Keeper, kept map[string]*os.File) (*Server, error) {
	socket := kept[listenerKey]
	if socket == nil {
		fresh, err := net.Listen("tcp", address)
		if err != nil {
			return nil, err
		}
		defer fresh.Close()
		if socket, err = fresh.(*net.TCPListener).File(); err != nil {
			return nil, err
		}
		if err := keeper.Keep(listenerKey, socket); err != nil {
			return nil, errors.Join(err, socket.Close())
		}
	}
	defer socket.Close()
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, err
	}
	return &Server{listener: netutil.LimitListener(listener, maxConnections)}, nil
}

// Serve starts to answer, in the background.
func (s *Server) Serve(mount Mount) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(mount, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	// When the driver fails, the remaining figures are the ones that show it.
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	s.http.Handler, s.http.ReadTimeout, s.http.WriteTimeout = routes, patience, patience
	go func() { _ = s.http.Serve(s.listener) }() // until Close
}

// Close returns once no scrape is using the mount.
func (s *Server) Close() error {
	defer s.listener.Close() // in case it was never served
	return s.http.Shutdown(context.Background())
}
