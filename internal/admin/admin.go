// Package admin is the daemon's HTTP server for operators: health, metrics, a
// JSON API, and the console that shows it.
package admin

import (
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"qflow/internal/console"
	"qflow/internal/daemon"
	"qflow/internal/job"
	"qflow/internal/listen"
	"qflow/internal/metrics"
	"qflow/node"
	"qflow/node/natsio"
	"qflow/node/workerpool"
	"qflow/xqueue"
)

// Options are what a server shows, and where.
type Options struct {
	Listen listen.Settings
	Daemon *daemon.Daemon
	Hub    *natsio.Hub
	Budget *xqueue.Budget
	// FlowPath is absolute, since a copied case names it.
	FlowPath string
	Version  string
}

// A Server serves until it is closed.
type Server struct {
	*listen.Listener
	options  Options
	failures failures
	jobs     jobs
}

// Open returns once the server listens.
func Open(o Options) (_ *Server, err error) {
	s := &Server{options: o}
	routes := http.NewServeMux()
	routes.Handle("GET /", console.Handler())
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "ok", http.StatusOK) })
	routes.HandleFunc("GET /readyz", s.readiness)
	routes.Handle("GET /metrics", metrics.Handler(s.read))
	routes.Handle("GET /api/flow", answer(s.flow))
	routes.Handle("GET /api/failures", answer(s.listFailures))
	routes.Handle("GET /api/failures/{id}", answer(s.showFailure))
	routes.Handle("GET /api/failures/{id}/case", answer(s.failureCase))
	routes.Handle("GET /api/workers", answer(s.workers))
	routes.Handle("GET /api/jobs", answer(s.listJobs))
	routes.Handle("GET /api/jobs/{id}", answer(s.showJob))
	routes.Handle("POST /api/jobs/{id}/kill", answer(s.changeJob((*job.Store).Kill)))
	routes.Handle("POST /api/jobs/{id}/retry", answer(s.changeJob((*job.Store).Retry)))

	// A probe and a browser's address bar send no token. What they get tells nothing of the flow.
	o.Listen.Public = func(r *http.Request) bool {
		return r.URL.Path == "/healthz" || r.URL.Path == "/readyz" || console.Has(r.URL.Path)
	}
	s.Listener, err = listen.Open(o.Listen, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		routes.ServeHTTP(w, r)
	}))
	if err != nil {
		return nil, err
	}
	return s, nil
}

// A refusal is an error with its HTTP status.
type refusal struct {
	error
	status int
}

// answer serves what a function gives, as JSON.
func answer[T any](give func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := give(r)
		if err != nil {
			status := http.StatusBadGateway
			if refused, ok := errors.AsType[refusal](err); ok {
				status = refused.status
			}
			http.Error(w, err.Error(), status)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // it fails only if the caller has gone
	}
}

// notReady says why the daemon cannot take messages, or is "".
func (s *Server) notReady(phase daemon.Phase) string {
	if phase != daemon.Running {
		return string(phase)
	}
	if hub := s.options.Hub; hub.Server() != "" && !hub.Connected() {
		return "disconnected from NATS"
	}
	return ""
}

func (s *Server) readiness(w http.ResponseWriter, _ *http.Request) {
	if why := s.notReady(s.options.Daemon.State().Phase); why != "" {
		http.Error(w, why, http.StatusServiceUnavailable)
		return
	}
	http.Error(w, "ready", http.StatusOK)
}

func (s *Server) read() metrics.Reading {
	state, budget := s.options.Daemon.State(), s.options.Budget
	return metrics.Reading{State: state, Ready: s.notReady(state.Phase) == "", BytesHeld: budget.Held(), BytesLimit: budget.Limit()}
}

type flowView struct {
	metrics.Reading
	Version, NATS string
	Now           time.Time
	// LatencyBounds are those of each histogram's buckets, in milliseconds.
	LatencyBounds []float64
}

func (s *Server) flow(*http.Request) (flowView, error) {
	view := flowView{Reading: s.read(), Version: s.options.Version, NATS: s.options.Hub.Server(), Now: time.Now()}
	for _, bound := range node.LatencyBounds {
		view.LatencyBounds = append(view.LatencyBounds, milliseconds(bound))
	}
	return view, nil
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func (s *Server) workers(*http.Request) ([]workerpool.Worker, error) {
	return append([]workerpool.Worker{}, workerpool.Workers(s.options.Hub)...), nil
}
