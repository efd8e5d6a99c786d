// Package natsio has the NATSReceiver and the NATSPersister, and the one NATS
// connection that all of a process's endpoints share.
package natsio

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"qflow/node"
)

// Options are the settings of a [Hub].
type Options struct {
	// URL wins over the flow file's URI, which wins over the variable NATS_URL.
	URL string
	// Fallback gives the server when none of those does, as by starting one.
	// If it is nil, that is [nats.DefaultURL].
	Fallback func() (url string, err error)
	// Login has the credentials and TLS files to use where the flow file has none.
	Login node.NATSSettings
	// NoWait makes a server that is not up an error, as suits a one-shot command.
	NoWait bool
	// Version is what service discovery reports.
	Version string
	// Log is slog's default if it is nil.
	Log *slog.Logger
}

// A Hub is a NATS connection and the endpoint classes that use it. It connects
// when the first endpoint opens, and may outlive any number of flows.
type Hub struct {
	options Options
	current atomic.Pointer[session]
	lost    chan error

	// turn is a lock that a context can stop waiting for. It guards the rest.
	turn     chan struct{}
	settings node.NATSSettings // those connected with
	fallback string
	closing  context.Context
	close    context.CancelFunc
}

// New returns a hub that is not yet connected.
func New(options Options) *Hub {
	options.Log = cmp.Or(options.Log, slog.Default())
	h := &Hub{options: options, turn: make(chan struct{}, 1), lost: make(chan error, 1)}
	h.closing, h.close = context.WithCancel(context.Background())
	return h
}

// Classes are NATSReceiver and NATSPersister.
func (h *Hub) Classes() []node.Class {
	return []node.Class{
		{Names: []string{"NATSReceiver"}, NewReceiver: func() node.ReceiverSettings { return &receiverSettings{hub: h} }},
		{Names: []string{"NATSPersister"}, NewPersister: func() node.PersisterSettings { return &persisterSettings{hub: h} }},
	}
}

// Conn returns the connection, making it on the first call. It keeps trying
// while the server is down, until the context ends; refused credentials or a fault
// in TLS are an error at once.
//
// The connection reconnects for ever, and buffers nothing meanwhile, so that
// nothing is sent after its sender gave up: a publish then fails with
// [nats.ErrReconnectBufExceeded]. The caller must not close it or replace its handlers.
func (h *Hub) Conn(ctx context.Context, settings node.NATSSettings) (*nats.Conn, error) {
	s, err := h.session(ctx, settings)
	if err != nil {
		return nil, err
	}
	return s.conn, nil
}

func (h *Hub) session(ctx context.Context, settings node.NATSSettings) (*session, error) {
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if h.closing.Err() != nil {
		return nil, errors.New("the NATS connection is closed")
	}
	if s := h.current.Load(); s != nil {
		if settings != h.settings {
			h.settings = settings
			h.options.Log.Warn("the NATS settings have changed, and take effect at the next start")
		}
		return s, nil
	}
	urls, err := h.urls(settings)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.closing, cancel)()
	s := newSession(h.options, h.lost)
	if err := s.connect(ctx, urls, withDefaults(settings, h.options.Login), !h.options.NoWait); err != nil {
		return nil, err
	}
	h.settings = settings
	h.current.Store(s)
	return s, nil
}

func (h *Hub) urls(settings node.NATSSettings) (urls string, err error) {
	urls = cmp.Or(h.options.URL, settings.URI, os.Getenv("NATS_URL"), h.fallback)
	switch {
	case urls != "":
		return urls, nil
	case h.options.Fallback == nil:
		return nats.DefaultURL, nil
	}
	h.fallback, err = h.options.Fallback()
	return h.fallback, err
}

// Server is the URL of the server last connected to, without credentials, or "".
func (h *Hub) Server() string {
	if s := h.current.Load(); s != nil {
		return *s.server.Load()
	}
	return ""
}

// Current is [Hub.Conn] for a caller that must not make the connection. It is nil until that is made.
func (h *Hub) Current() *nats.Conn {
	if s := h.current.Load(); s != nil {
		return s.conn
	}
	return nil
}

// Connected reports whether the connection is up now.
func (h *Hub) Connected() bool {
	s := h.current.Load()
	return s != nil && s.conn.IsConnected()
}

// Lost yields the cause if the server ends the connection in a way that the
// client does not come back from. The process can then do no more on NATS.
func (h *Hub) Lost() <-chan error { return h.lost }

// Close sends what is buffered, and closes the connection.
func (h *Hub) Close() error {
	first := h.closing.Err() == nil
	h.close()
	h.turn <- struct{}{}
	defer func() { <-h.turn }()
	if s := h.current.Load(); s != nil && first {
		return s.close()
	}
	return nil
}
